import re

import pytest

from armada_py import HealthCheck, InvalidInputError, JobSpec, Role, ServiceSpec
from armada_py.spec.services import service_message
from armada_py.spec.standing_files import load_deployment_file, load_service_file

SERVICE = """\
service: shop
MinHealthCapacity: 50%
roles:
  web:
    count: 3
    command: serve
    ports: [http]
    health: {http: /up, interval: 500ms}
"""


def test_a_service_file_means_the_same_as_its_python_form(write):
    spec, warnings = load_service_file(write(SERVICE + "    cuont: 2"))
    role = Role(JobSpec("serve", ports="http"), 3, HealthCheck(http="/up", port="http", interval=0.5))
    assert service_message(spec) == service_message(ServiceSpec("shop", {"web": role}, min_health_capacity=50))
    assert warnings == ['jobs.yaml:9: roles.web.cuont: unknown key, ignored. Did you mean "count"?']


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("shop", "a/b", '1: service: "a/b" is not 1 to 63'),
        ("service", "servic", '1: "service" is missing. The key "servic" is unknown'),
        ("50%", "101", "2: MinHealthCapacity: expected a whole number from 0 to 100"),
        ("count: 3", "count: 1001", "5: roles.web.count: expected a whole number from 0 to 1,000"),
        ("count: 3", "replicas: 3", '5: roles.web.replicas: write the number of replicas as "count"'),
        ("service:", "deployment:", '1: a file with "deployment" is for `armada deploy`'),
        ("count: 3", "array: 3", "5: roles.web.array: cannot be used here"),
        ("count: 3", "retries: 3", "5: roles.web.retries: cannot be used in a service"),
        ("count: 3", "image: nginx", "5: roles.web.image: a job with ports has to run as processes"),
        ("[http]", "[8080]", '7: roles.web.ports[0]: "8080" is not a name'),
        ("[http]", "[]", "8: roles.web.health: there is no port to check"),
        (
            "http: /up",
            "tcp: htp",
            '8: roles.web.health.tcp: "htp" is not a number or one of the role\'s ports. Did you',
        ),
        ("http: /up", "http: /a b", '8: roles.web.health.http: "/a b" is not a path'),
        ("http: /up", "http: /, tcp: http", "8: roles.web.health: a health check has exactly one of"),
        ("500ms", "1ms", "8: roles.web.health.interval: expected a time from 50ms"),
    ],
)
def test_a_wrong_service_is_refused_with_its_line(write, old, new, error):
    with pytest.raises(InvalidInputError, match=f"^jobs.yaml:{re.escape(error)}"):
        load_service_file(write(SERVICE.replace(old, new)))


def test_a_deployment_file_has_a_jobs_keys_beside_its_own_and_flags_win(write):
    name = write("deployment: d\nstrategy: fill\ncount: 2\ncommand: x\nafterStart: y")
    request, _ = load_deployment_file(name, {"count": 5})
    assert (request.strategy, request.count, list(request.template.options.after_start)) == (
        "FILL",
        5,
        ["sh", "-c", "y"],
    )
    with pytest.raises(InvalidInputError, match=r"jobs\.yaml:2: strategy: expected one of AUTO, FILL"):
        load_deployment_file(write("deployment: d\nstrategy: even\ncommand: x"), {})


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"spot": "SpotWithPriceLimit"}, "spot_price_limit: is needed for SpotWithPriceLimit"),
        ({"spot": "NoSpot", "spot_price_limit": 1}, "spot_price_limit: has no effect with NoSpot"),
        ({"spot_protection": 0}, "spot_protection: has no effect without spot"),
        ({"spot": True, "spot_protection": "7h"}, "a time from 0 to 6h"),
        ({"spot": "cheap"}, "expected true, false, NoSpot"),
    ],
)
def test_spot_terms_that_contradict_each_other_are_refused(fields, error):
    with pytest.raises(InvalidInputError, match=error):
        JobSpec("true", **fields)
