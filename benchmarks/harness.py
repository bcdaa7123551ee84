"""What the benchmarks share: running tfrl as a user would, and printing a table."""

import json
import subprocess
import sys
import time

TFRL = [sys.executable, "-m", "tfrl"]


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
