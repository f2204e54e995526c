# One image for every role. Build it from the repository's root: docker build -f docker/Dockerfile -t armada-py .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY armada_py armada_py
COPY ingesters ingesters
# As constraints, the lock file gives the tested versions without the development tools.
RUN uv venv /opt/armada && uv pip install --python /opt/armada --constraints requirements.lock ".[kubernetes,oidc,postgres]"

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 armada && install -d -o armada -g armada -m 0700 /data
COPY --from=build /opt/armada /opt/armada
ENV PATH=/opt/armada/bin:$PATH ARMADA_DATA=/data ARMADA_HTTP_PORT=8080
USER 10001
WORKDIR /home/armada
VOLUME /data
EXPOSE 50051 8080
# http.client, since urllib would send the probe to any proxy that the container is given.
HEALTHCHECK --interval=5s --timeout=10s --start-period=5m CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['ARMADA_HTTP_PORT'])); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["armada"]
CMD ["up", "--host", "0.0.0.0", "--port", "50051"]
