import os

import pytest

from tests.executor.kubernetes.rig import Admin, site_on
from tests.rigs.fixtures import needs


@pytest.fixture(scope="module")
def admin():
    needs("kubernetes")
    return Admin(os.environ["KUBECONFIG"])


@pytest.fixture(scope="module")
def site(admin, request, tmp_path_factory):
    """With the module's `SETTINGS` and `SERVER_FLAGS`."""
    settings, flags = getattr(request.module, "SETTINGS", {}), getattr(request.module, "SERVER_FLAGS", ())
    with site_on(admin, tmp_path_factory.mktemp("site"), settings, *flags) as site:
        yield site
