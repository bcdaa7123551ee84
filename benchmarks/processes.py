"""What --env-processes gains on a step that computes, and on one that waits."""

import tempfile

from harness import header, row, steady_speed, tfrl

CASES = [("busy=0.002", 2, 2560), ("idle=0.01", 8, 1024)]


def speed(cost, processes, steps):
    with tempfile.TemporaryDirectory() as run:
        tfrl(
            "train", "ppo", "tasks:Costly", "--env-arg", cost, "--env-processes", processes,
            "--rollout-steps", 32, "--steps", steps * max(1, processes // 2), "--eval-every", 0,
            "--no-media", "--run-dir", run,
        )  # fmt: skip
        return steady_speed(run, 256)


if __name__ == "__main__":
    header("Seconds of a step", "Processes", "Steps/s without", "With", "Ratio")
    for cost, processes, steps in CASES:
        alone, shared = (speed(cost, count, steps) for count in (0, processes))
        row(cost, processes, f"{alone:.0f}", f"{shared:.0f}", f"{shared / alone:.2f}")
