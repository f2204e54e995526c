"""The README's tour, and what holds of every page."""

import re
import subprocess
import sys

import pytest

from tests.commands import ROOT
from tests.docs import blocks, run_page

PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", (ROOT / page).read_text(), flags=re.MULTILINE | re.DOTALL)


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_tour_runs(tmp_path):
    assert "Traceback" not in run_page("README.md", tmp_path)
    [script] = blocks("README.md", "python")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_readme_lists_every_page():
    assert {path for path, _ in links_of("README.md")} >= set(PAGES) - {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for path, anchor in links_of(page):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_command_for_the_lock_file_is_the_one_that_made_it():
    [command] = blocks("docs/development.md", "shell")
    assert command in (ROOT / "requirements.lock").read_text()
