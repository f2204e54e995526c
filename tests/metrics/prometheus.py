"""Prometheus' programs, and scrapes as it reads them."""

import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.commands import ROOT

EXAMPLES = ROOT / "examples/prometheus"


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}, from Prometheus")


def promtool(*words, text=None):
    done = subprocess.run([program("promtool"), *map(str, words)], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Scrape:
    def __init__(self, text):
        self.text = text
        self.families = {family.name: family for family in text_string_to_metric_families(text)}
        self.samples = [sample for family in self.families.values() for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels, or None if there are none."""
        found = [
            each.value
            for each in self.samples
            if each.name == f"armada_{name}" and labels.items() <= each.labels.items()
        ]
        return sum(found) if found else None

    def values_of(self, label):
        return {each.labels[label] for each in self.samples if label in each.labels}


def scrape(http_url, token=""):
    """Or the status, if it is refused."""
    request = urllib.request.Request(
        f"{http_url}/metrics", headers={"Authorization": f"Bearer {token}"} if token else {}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
            assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
            return Scrape(answer.read().decode())
    except urllib.error.HTTPError as error:
        with error:
            return error.status
