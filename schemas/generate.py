"""Generates the message classes from the schemas. With `--check`, fails if the committed ones are stale."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = "armada_py/events"


def generate() -> dict[Path, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        # The schema is registered under the package's path, so it cannot clash with another `events.proto`.
        flags = [f"-I{PACKAGE}={ROOT / 'schemas'}", f"--python_out={scratch}", f"--pyi_out={scratch}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, f"{PACKAGE}/events.proto"], check=True)
        return {ROOT / PACKAGE / path.name: path.read_bytes() for path in Path(scratch, PACKAGE).iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    check = parser.parse_args().check
    for path, content in generate().items():
        if not check:
            path.write_bytes(content)
        elif not path.exists() or path.read_bytes() != content:
            sys.exit(f"error: {path.relative_to(ROOT)} is stale: run `python schemas/generate.py`")


if __name__ == "__main__":
    main()
