"""Finding Java 17 and the broker's jars, and installing them on a machine that has none."""

import fcntl
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

from tests.rigs.service import apt_install, cache_folder, run_step

_POM = Path(__file__).with_name("pom.xml")
_COPY_GOAL = "dependency:copy-dependencies"
VERSION = re.search(r"<pulsar\.version>(.+?)<", _POM.read_text())[1]


def java():
    if not _find_java():
        apt_install(["openjdk-17-jre-headless"], otherwise="the broker needs Java 17: install it, or set JAVA_HOME")
    return _find_java()


def jars():
    """The folder that holds them, which is fetched once for each version of the POM."""
    folder = cache_folder() / f"pulsar-{VERSION}-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "lib").exists():
            _fetch(folder)
    return folder / "lib"


def _fetch(folder):
    print(f"fetching Apache Pulsar {VERSION} into {folder}", file=sys.stderr)
    environment = {**os.environ, "JAVA_HOME": str(java().parents[1])}
    if not shutil.which("mvn"):
        apt_install(["maven"], otherwise="fetching the broker needs Maven: install it, so that `mvn` is on PATH")
    shutil.copy(_POM, folder)
    shutil.rmtree(folder / "partial", ignore_errors=True)
    command = ["mvn", "--batch-mode", "--quiet", _COPY_GOAL, "-DincludeScope=runtime", "-DoutputDirectory=partial"]
    run_step("fetch the broker's jars", command, cwd=folder, env=environment)
    (folder / "partial").rename(folder / "lib")


def _find_java():
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parents[1])
    homes += sorted(Path("/usr/lib/jvm").glob("*"))
    homes += sorted(Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"))
    for home in homes:
        release = home / "release"
        if release.is_file() and 'JAVA_VERSION="17' in release.read_text():
            return home / "bin" / "java"
    return None
