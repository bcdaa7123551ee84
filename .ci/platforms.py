"""Resolve both distributions, from wheels alone, for each platform and Python of the README."""

import subprocess
import sys
from itertools import product

PLATFORMS = [
    "x86_64-manylinux_2_35",
    "aarch64-manylinux_2_35",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]

failures = 0
for project, platform, python in product([".", "serving"], PLATFORMS, PYTHONS):
    command = [sys.executable, "-m", "uv", "pip", "compile", f"{project}/pyproject.toml", "--quiet"]
    command += ["-c", "constraints.txt", "--only-binary", ":all:"]
    command += ["--python-platform", platform, "--python-version", python]
    done = subprocess.run(command, capture_output=True, text=True)
    failures += done.returncode != 0
    print(f"{project:8}{platform:24}{python}", done.stderr if done.returncode else "resolves")
sys.exit(bool(failures))
