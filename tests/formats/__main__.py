"""Writes today's samples to tests/formats/samples/NAME. Those of a release are never written again."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.formats.writing import SAMPLES, write

parser = argparse.ArgumentParser("python -m tests.formats", description=__doc__)
parser.add_argument("name", help="such as v2")
parser.add_argument("--replace", action="store_true", help="for samples that no release has written")
options = parser.parse_args()
target = SAMPLES / options.name
if not options.name.isalnum():
    parser.error("a name is letters and digits")
if target.exists() and not options.replace:
    parser.error(f"{options.name} exists: choose a new name, or pass --replace")
with tempfile.TemporaryDirectory() as scratch:
    written = write(Path(scratch))
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(written, target)
