"""What the repository holds must serve on any machine, with any package index."""

import re
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.commands import ROOT

# Folders that only one machine has. Tests may make up paths elsewhere, and the product may name /proc, /usr or /tmp.
# The image has a user `armada`.
MACHINE_PATH = re.compile(rb"(?<![\w.~$})\]-])/(?:root|home(?!/armada\b)|Users|work|tmp/pytest-of)[/-][\w.]")
INDEX = re.compile(
    rb"pypi\.(?:org|python)|pythonhosted|anaconda\.(?:org|com)|maven\.apache\.org/maven2|repo1?\.maven|npmjs\.|debian\.org"
    rb"|--(?:extra-)?index-url|--find-links|tool\.uv\.index"
)


def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    return [name for name in names if (ROOT / name).is_file() and name != "tests/test_repository.py"]


@pytest.mark.parametrize(
    ("pattern", "sample"),
    [(MACHINE_PATH, b"cd /home/ann/src"), (INDEX, b"--index-url URL")],
    ids=["a path of one machine", "a package index"],
)
def test_no_file_names(pattern, sample):
    assert pattern.search(sample)
    assert {name: found[0] for name in tracked() if (found := pattern.search((ROOT / name).read_bytes()))} == {}


def test_the_lock_file_satisfies_every_dependency():
    """CI installs only what is locked."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values(), settings["dependency-groups"]["dev"]]
    locked = dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE))
    for wanted in (Requirement(line) for group in groups for line in group):
        assert locked[canonicalize_name(wanted.name)] in wanted.specifier, wanted
