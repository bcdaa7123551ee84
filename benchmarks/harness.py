"""What the benchmarks share: running tfrl as a user would, and printing a table."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tfrl.runs.directory import RunDirectory

TFRL = [sys.executable, "-m", "tfrl"]
# For the environments and teachers that benchmarks name.
HERE = Path(__file__).parent.absolute()
os.environ["PYTHONPATH"] = os.pathsep.join(
    [str(HERE), str(HERE.parent / "tests"), os.environ.get("PYTHONPATH", "")]
)


def run_json(command, **settings):
    """Run a command that prints one JSON object last. Adds `process_seconds` to it."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    return result | {"process_seconds": time.perf_counter() - started}


def tfrl(*arguments, **settings):
    return run_json([*TFRL, *arguments, "--json"], **settings)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    row(*cells)
    print("|" + "---|" * len(cells), flush=True)


@contextmanager
def running(command, **settings):
    """A background process that ends with the block."""
    process = subprocess.Popen(list(map(str, command)), **settings)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def points_of(run):
    return list(RunDirectory(Path(run)).read_metrics())


def steady_speed(run, after):
    """Steps per second between the first logged point from `after` on, and the last."""
    first, *_, last = (point for point in points_of(run) if point["step"] >= after)
    return (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])


def median_seconds(calls):
    """Of each named call. In alternating blocks, so that a change in load touches them all."""
    times = {name: [] for name in calls}
    for _ in range(10):
        for name, call in calls.items():
            for _ in range(200):
                started = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in times.items()}


def unpack_commit(commit, folder):
    """The package as it was. `python -m tfrl` in that folder runs it."""
    archive = subprocess.check_output(["git", "archive", commit, "tfrl"], cwd=HERE.parent)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
