"""What a job's pod and objects are made of, and that they go when it has ended."""

import json
import re
import time

import pytest
from armada_client.k8s.io.api.core.v1.generated_pb2 import ConfigMap, PodSpec, ServiceSpec
from armada_client.k8s.io.api.networking.v1.generated_pb2 import IngressSpec

from armada_py import InvalidInputError
from armada_py.api import calls
from armada_py.client.remote import RemoteApi, Target
from armada_py.events import build, ids
from armada_py.spec.messages import as_message
from armada_py.spec.submit import templates
from tests.executor.kubernetes.rig import AWAIT_WORD, FOREVER, NODE, PATIENCE_S, container, pod_name
from tests.waiting import until

SETTINGS = {
    "kubernetes": {"ingressDomain": "jobs.example", "ingressClass": "inner"},
    "scheduler": {"pools": {"default": {"floating": {"licence": "2"}}}},
    "executor": {"outputLimit": "400Ki"},
}
PLURALS = ("pods", "services", "ingresses", "configmaps")

MOUNTS = [{"name": "scratch", "mountPath": "/scratch"}, {"name": "facts", "mountPath": "/facts", "readOnly": True}]
FACTS = {"defaultMode": 0o444, "items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}
RICH = {
    "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}, {"name": "facts", "downwardAPI": FACTS}],
    "initContainers": [
        container("echo prepared; echo 42 >/scratch/n", "prepare", volumeMounts=MOUNTS),
        container("trap 'exit 1' TERM; sleep 600 & wait", "sidecar", restartPolicy="Always"),
    ],
    "containers": [
        container(
            f"echo $(id -u) $(hostname) $(pwd) $(cat /scratch/n /facts/name) $WHERE $ARMADA_QUEUE; {FOREVER}",
            workingDir="/tmp",
            volumeMounts=MOUNTS,
            env=[
                {"name": "WHERE", "value": "$(ARMADA_JOB_SET_ID)!"},
                {"name": "ARMADA_QUEUE", "value": "its-own"},
                {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            ],
            ports=[{"name": "web", "containerPort": 8080}],
            readinessProbe={"exec": {"command": ["true"]}, "periodSeconds": 30},
            livenessProbe={"httpGet": {"port": "web", "path": "/"}, "initialDelaySeconds": 900},
            lifecycle={"preStop": {"exec": {"command": ["true"]}}},
            securityContext={"runAsUser": 1234, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            limits={"memory": "64Mi"},
        )
    ],
    "hostname": "calm",
    "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["far"]}],
    "securityContext": {"runAsUser": 0, "fsGroup": 2000},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}],
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "imagePullSecrets": [{"name": "registry"}],
    "dnsPolicy": "Default",
    "activeDeadlineSeconds": 900,
    "terminationGracePeriodSeconds": 7,
}


def assert_within(given, found, where="spec"):
    if isinstance(given, dict):
        for key, value in given.items():
            assert_within(value, found[key], f"{where}.{key}")
    elif isinstance(given, list):
        for index, value in enumerate(given):
            named = (each for each in found if isinstance(value, dict) and each.get("name") == value.get("name"))
            assert_within(value, next(named, None) or found[index], f"{where}[{index}]")
    else:
        assert found in (given, str(given)), where


def until_removed(site, job):
    until(lambda: not any(site.objects(job, plural) for plural in PLURALS), PATIENCE_S)


def test_a_pod_has_every_field_of_its_spec_and_armadas_names(site):
    site.client.create_queue("Research & development")
    own = {"labels": {"team": "a", "armada_job_id": "mine"}, "annotations": {"note": "of {JobId}"}}
    job = site.client.submit(site.spec(RICH, **own), queue="Research & development", job_set="a $(set)")
    pod, [run] = site.pod(site.started(job)), job.runs()
    assert_within(RICH | {"nodeName": NODE, "restartPolicy": "Never"}, pod["spec"])
    labels = {"armada_job_id": job.job_id, "armada_job_run_id": run.run_id, "armada_preemptible": "false", "team": "a"}
    assert pod["metadata"]["labels"].items() >= (labels | {"armada_pod_number": "0", "armada_pod_count": "1"}).items()
    assert re.fullmatch("Research-development-[0-9a-f]{12}", pod["metadata"]["labels"]["armada_queue_id"])
    annotations = {"armada_jobset_id": "a $(set)", "armada_owner": job.info().owner, "armadaproject.io/pool": "default"}
    assert pod["metadata"]["annotations"] == annotations | {"note": f"of {job.job_id}"}
    variables = {each["name"]: each.get("value") for each in pod["spec"]["initContainers"][0]["env"]}
    assert (
        variables.items() >= {"ARMADA_JOB_ID": job.job_id, "ARMADA_RUN_ID": run.run_id, "ARMADA_ATTEMPT": "1"}.items()
    )
    assert job.output() == f"prepared\n1234 calm /tmp 42 {pod_name(job)} a $(set)! its-own\nstarted\n"
    job.cancel()
    until_removed(site, job)


def test_every_field_that_the_api_server_knows_is_carried_or_refused(admin):
    schemas = admin.get("/openapi/v3/api/v1")["components"]["schemas"]
    lost, refused, seen = [], [], set()

    def walk(schema, wrap):
        if "items" in schema:
            walk(schema["items"], lambda value: wrap([value]))
        elif (name := schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]) and name not in seen:
            seen.add(name)
            for key, inner in schemas[name].get("properties", {}).items():
                try:
                    as_message(PodSpec, wrap({key: {}}), (), lambda where, _: lost.append(where))
                except InvalidInputError as error:
                    refused.extend([key] * ("cannot be carried" in str(error)))
                if key not in refused:
                    walk(inner, lambda value, key=key: wrap({key: value}))

    walk({"$ref": "io.k8s.api.core.v1.PodSpec"}, lambda value: value)
    assert (lost, len(seen) > 90, "hostnameOverride" in refused) == ([], True, True)


@pytest.mark.parametrize(
    "field",
    [{"schedulingGates": [{"name": "a"}]}, {"resourceClaims": [{"name": "a"}]}, {"resources": {"limits": {"cpu": 9}}}],
)
def test_what_a_bound_pod_cannot_have_is_refused_at_submit(site, field):
    with pytest.raises(InvalidInputError, match=f"job 0: pod_spec.{next(iter(field))}: cannot be carried"):
        site.submit({"containers": [container("true")]} | field)


def test_the_short_form_means_what_it_does_to_a_process(site):
    script = 'echo "$$ $(echo HOME) $PRICE $ARMADA_ARRAY_ITEM"; echo wrong >&2'
    spec = site.spec(script, env={"PRICE": "$$5"}, items=["$(ARMADA_QUEUE)"], resources={"licence": 1})
    [job], bare = site.client.submit_many([spec]), site.submit("", command=None)
    assert job.wait(PATIENCE_S).succeeded
    assert sorted(job.output().splitlines()) == ["1 HOME $$5 $(ARMADA_QUEUE)", "wrong"]
    assert bare.wait(PATIENCE_S).succeeded


def test_run_leaves_a_pod_the_working_folder_of_its_image(site, tmp_path):
    job = {"namespace": site.namespace, "podSpec": {"containers": [container("pwd; exit 7")]}}
    (tmp_path / "job.json").write_text(json.dumps({"jobs": [job]}))
    done = site.server.armada("run", "job.json", cwd=tmp_path, code=7)
    assert (done.stdout, "local processes" in done.stderr) == ("/\n", False)


def test_services_ingresses_and_config_maps_last_as_long_as_the_pod(site):
    main = container(
        f"echo $(cat /etc/app/greeting) $name; {FOREVER}",
        ports=[{"containerPort": 80}, {"containerPort": 53, "protocol": "UDP"}],
        volumeMounts=[{"name": "app", "mountPath": "/etc/app"}],
        envFrom=[{"configMapRef": {"name": "app"}}],
    )
    spec = site.spec(
        {"containers": [main], "volumes": [{"name": "app", "configMap": {"name": "app"}}]},
        services=[{"type": "NodePort", "ports": [53]}, {"type": "Headless", "ports": [80, 81]}],
        ingress=[{"ports": [80], "tlsEnabled": True, "certName": "cert", "annotations": {"a": "b"}}],
        config_maps={"app": {"greeting": "hello", "name": "you"}},
        array=2,
    )
    jobs = site.client.submit_many([spec], job_set="objects")
    assert [site.started(job).output() for job in jobs] == ["hello you\nstarted\n"] * 2
    job, name = jobs[0], pod_name(jobs[0])
    services, [ingress] = site.objects(job, "services"), site.objects(job, "ingresses")
    assert [each["metadata"]["name"] for each in services] == [f"{name}-service-{number}" for number in range(3)]
    assert [each["spec"]["selector"] for each in services] == [{"armada_job_id": job.job_id}] * 3
    [outer], inner = services[0]["spec"]["ports"], services[1]["spec"]
    assert (outer["protocol"], inner["clusterIP"], len(inner["ports"])) == ("UDP", "None", 2)
    host, backend = f"main-80-{name}.{site.namespace}.jobs.example", {"service": {"name": f"{name}-service-2"}}
    expected = {"rules": [{"host": host, "http": {"paths": [{"backend": backend}]}}], "ingressClassName": "inner"}
    assert_within(expected | {"tls": [{"hosts": [host], "secretName": "cert"}]}, ingress["spec"])
    assert_within({"name": f"{name}-ingress-0", "annotations": {"a": "b"}}, ingress["metadata"])
    assert ingress["metadata"]["ownerReferences"][0]["uid"] == site.pod(job)["metadata"]["uid"]
    log = site.server.armada("log", "cat").stdout
    assert host in log
    assert f":{outer['nodePort']}" in log
    site.client.cancel(jobs)
    for job in jobs:
        until_removed(site, job)


def test_an_object_of_someone_elses_is_neither_taken_nor_deleted(site):
    theirs = {"metadata": {"name": "theirs"}, "spec": {"clusterIP": "None"}}
    site.admin.ask("POST", site.path("services"), theirs)
    forged = site.submit("true", annotations={"armada_objects": "Service/theirs"})
    job = site.submit("true", services=[{"type": "Headless", "ports": [80], "name": "theirs"}])
    invalid = site.submit("true", services=[{"type": "Headless", "ports": [80], "name": "Not A Name"}])
    until(lambda: 'services "theirs" already exists' in job.why().message)
    assert site.pod(job) is None
    job.cancel()
    assert [each.wait(PATIENCE_S).cause for each in (forged, job, invalid)] == [None, "cancelled", "start_failed"]
    until_removed(site, forged)
    assert site.admin.get(site.path("services", "theirs"))


async def test_objects_of_armadas_log_keep_their_names(site):
    main = container(f"echo $word; {FOREVER}", envFrom=[{"configMapRef": {"name": "words"}}])
    submit, job_id = next(templates(site.spec({"containers": [main]}))), next(ids.new_job_ids())
    backend = {"service": {"name": "front", "port": {"number": 80}}}
    submit.objects.add(objectMeta={"name": "words"}, configMap=ConfigMap(data={"word": "hi"}).SerializeToString())
    elsewhere = {"name": "front", "namespace": "kube-system"}
    submit.objects.add(objectMeta=elsewhere, service=ServiceSpec(ports=[{"port": 80}]).SerializeToString())
    submit.objects.add(objectMeta={"name": "way"}, ingress=IngressSpec(defaultBackend=backend).SerializeToString())
    sequence = build.sequence("default", "wire", [build.submit(job_id, submit)], time.time_ns(), "")
    api = RemoteApi(Target(site.server.url, site.server.token, None))
    await api.call(calls.Submit([sequence.SerializeToString()]))
    await api.aclose()
    job = site.started(site.client.handle(job_id))
    assert job.output() == "hi\nstarted\n"
    names = [each["metadata"]["name"] for plural in PLURALS[1:] for each in site.objects(job, plural)]
    assert names == ["front", "way", "words"]
    job.cancel()
    until_removed(site, job)


def test_output_is_kept_exactly_and_outlasts_the_pod(site):
    """Each container lives until its burst is in the node's log, since containerd drops what it has yet to read."""

    def last_line(job):
        words = "logs", "--namespace", site.namespace, pod_name(job), "--tail", "1"
        return site.admin.kubectl(*words, errors="surrogateescape").stdout

    burst = r"seq 5000; head -c 200000 /dev/zero | tr '\0' x; printf '\n\377\n'"
    exact = site.submit(f"{burst}; {AWAIT_WORD}; printf 'no newline'")
    chatty = site.submit(f"for n in $(seq 5000); do printf '%0100d\\n' $n; done; {AWAIT_WORD}")
    for job, end in ((exact, "\udcff\n"), (chatty, "5000\n")):
        until(lambda job=job: job.info().state == "running", PATIENCE_S)
        until(lambda job=job, end=end: last_line(job).endswith(end), PATIENCE_S)
        site.tell(job)
        assert job.wait(PATIENCE_S).succeeded
        until_removed(site, job)
    numbers, wide = ("".join(f"{number:0{width}}\n" for number in range(1, 5001)) for width in (1, 100))
    expected = numbers + "x" * 200_000 + "\n\udcff\nno newline"
    assert site.server.armada("logs", exact.job_id, errors="surrogateescape").stdout == expected
    head, tail = chatty.output().split("\n[armada: output has reached its limit, and only its last lines follow]\n")
    assert (head, tail) == (wide[: 336 << 10], wide[-64 << 10 :])
