# A whole cluster on one Docker host. docs/cluster.md says how to start it.
name: armada

x-role: &role
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true # Something must reap the processes that jobs leave behind.
  restart: unless-stopped

x-stores: &stores
  ARMADA_LOG: pulsar://pulsar:6650/events
  ARMADA_PULSAR_ADMIN: http://pulsar:8080
  ARMADA_DB: postgresql://armada@postgres:5432/armada
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in docker/.env} # Outside the URL it needs no escapes.

x-control-role: &control-role
  <<: *role
  environment: *stores
  networks: [stores]
  stop_grace_period: 30s # A role waits for a store that does not answer for longer than the default 10 s.
  depends_on:
    pulsar: { condition: service_healthy }
    postgres: { condition: service_healthy }

services:
  pulsar:
    image: apachepulsar/pulsar:4.0.7
    command:
      - sh
      - -c
      - >-
        bin/apply-config-from-env.py conf/standalone.conf &&
        exec bin/pulsar standalone --advertised-address pulsar --no-functions-worker --no-stream-storage
    environment:
      PULSAR_MEM: -Xms512m -Xmx512m -XX:MaxDirectMemorySize=512m
      PULSAR_PREFIX_journalSyncData: "true" # A standalone broker would acknowledge a message before it is on disk.
    volumes: [pulsar:/pulsar/data]
    networks: [stores]
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck:
      # Its ports open before its default namespace exists.
      test: [CMD-SHELL, bin/pulsar-admin namespaces list public | grep -q public/default]
      interval: 15s
      timeout: 30s
      start_period: 3m

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: armada
      POSTGRES_PASSWORD: *password
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [stores]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that initialises the database answers on the local socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, armada]
      interval: 5s
      start_period: 1m

  server:
    <<: *control-role
    # No TLS, since only this host and its containers can reach the port.
    command: [server, --host, 0.0.0.0, --port, "50051", --no-tls]
    environment:
      <<: *stores
      ARMADA_SERVER_TOKEN: &token ${ARMADA_TOKEN:?set it in docker/.env}
    networks: [stores, jobs]
    ports: ["127.0.0.1:50051:50051"]

  scheduler:
    <<: *control-role
    command: [scheduler]
    deploy: { replicas: 2 } # One leads and one stands by.

  ingester:
    <<: *control-role
    command: [ingester]

  executor:
    <<: *role
    command: [executor]
    environment:
      ARMADA_URL: server:50051
      ARMADA_TOKEN: *token
    networks: [jobs]
    stop_grace_period: 11m # It waits for its jobs to stop, and each may ask for up to five minutes.
    depends_on:
      server: { condition: service_healthy }

# The broker has no authentication here, and writing to the log is running code, so jobs are kept off its network.
networks:
  stores:
  jobs:

volumes:
  pulsar:
  postgres:
