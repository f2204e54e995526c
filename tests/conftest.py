import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.rigs.fixtures"]

# Seeded, so that a failure is the same on every machine.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# The tests start hundreds of `armada` processes, and each would spend longer compiling the package than running it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _away_from_the_users_own_cluster(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("ARMADA_")]:
        monkeypatch.delenv(name)
    scratch = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("XDG_DATA_HOME", str(scratch / "data-home"))
    monkeypatch.setenv("ARMADACTL_CONFIG", str(scratch / "armadactl.yaml"))
    monkeypatch.setenv("TMPDIR", str(scratch))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    """In CI, to skip with a reason that begins "needs" is to fail: a skip would hide that nothing was tested."""
    report = yield
    if os.environ.get("CI") and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason.startswith("needs "):
            report.outcome, report.longrepr = "failed", f"CI {reason}"
    return report
