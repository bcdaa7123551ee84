"""Time to a 20-game mean on an Atari game, for ppo-pixels and Stable-Baselines3, on one thread."""

import argparse
import tempfile
from pathlib import Path

from harness import HERE, header, row, run_json, tfrl
from speed import peer_environment, peers_python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", default="ALE/Breakout-v5")
    parser.add_argument("--score", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3600, help="The peer's limit.")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    args = parser.parse_args()
    peer = [peers_python(args.peers.absolute()), HERE / "peer_games.py", args.env, args.seed]
    header("Library", "Steps", "20-game mean", "Seconds")

    def report(library, end):
        row(library, f"{end['steps']:,}", f"{end['mean_return']:.1f}", f"{end['seconds']:.0f}")

    with tempfile.TemporaryDirectory() as run:
        options = ["--seed", args.seed, "--stop-at", args.score, "--threads", 1, "--run-dir", run]
        report("tfrl", tfrl("train", "ppo", args.env, "--preset", "ppo-pixels", *options))
    theirs = run_json([*peer, args.score, args.seconds], env=peer_environment(1))
    report("Stable-Baselines3", theirs)


if __name__ == "__main__":
    main()
