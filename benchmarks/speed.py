"""tfrl beside Stable-Baselines3 and SBX on the RL Zoo's settings. Run it on a quiet machine.

Each library runs on one thread and on all cores, and its better run counts. The peers are
installed into an environment of their own the first time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from harness import header, row, run_json, steady_speed, tfrl

from tfrl.runtime import cpu_count

PEERS = [
    "torch==2.13.0",
    "stable-baselines3==2.9.2",
    "sbx-rl==0.28.0",
    "ale-py",
    "opencv-python-headless",
]
# Preset: agent, environment, steps, and the steps that the steady rate leaves out.
WORK = {
    "zoo-ppo-cartpole": ("ppo", "CartPole-v1", 51_200, 1024),
    "zoo-dqn-cartpole": ("dqn", "CartPole-v1", 15_360, 1536),
    "zoo-sac-pendulum": ("sac", "Pendulum-v1", 1500, 200),
    "zoo-ppo-atari": ("ppo", "PongNoFrameskip-v4", 6144, 1024),
}


def peers_python(folder):
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEERS], check=True)
        (folder / "ready").touch()
    return python


def time_tfrl(preset, threads):
    """The rate comes from the log, to leave out the same warm-up as for the peers."""
    agent, env, steps, warm_up = WORK[preset]
    with tempfile.TemporaryDirectory() as run:
        # The peers neither evaluate nor draw. tfrl still writes its metrics and checkpoints.
        result = tfrl(
            "train", agent, env, "--preset", preset, "--steps", steps, "--threads", threads,
            "--eval-every", 0, "--no-media", "--run-dir", run,
        )  # fmt: skip
        return result | {"steps_per_second": steady_speed(run, warm_up)}


def time_peer(python, library, preset, threads):
    _, _, steps, warm_up = WORK[preset]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "JAX_PLATFORMS": "cpu"}
    if threads == 1:
        environment |= {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false", "NPROC": "1"}
    script = Path(__file__).with_name("peer.py")
    return run_json([python, script, library, preset, threads, steps, warm_up], env=environment)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(WORK))
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    args = parser.parse_args()
    python = peers_python(args.peers.absolute())
    header("Preset", "Library", "Threads", "Steps/s", "tfrl's ratio", "Whole process, s")
    for preset in args.presets:
        libraries = ["tfrl", "stable_baselines3"] + ([] if "atari" in preset else ["sbx"])
        for library in libraries:
            runs = {
                threads: time_tfrl(preset, threads) if library == "tfrl"
                else time_peer(python, library, preset, threads)
                for threads in sorted({1, cpu_count()})
            }  # fmt: skip
            print({n: round(x["steps_per_second"]) for n, x in runs.items()}, file=sys.stderr)
            threads, best = max(runs.items(), key=lambda run: run[1]["steps_per_second"])
            speed = best["steps_per_second"]
            if library == "tfrl":
                ours = speed
            row(
                preset,
                library,
                threads,
                f"{speed:,.0f}",
                f"{ours / speed:.2f}",
                f"{best['process_seconds']:.1f}",
            )


if __name__ == "__main__":
    main()
