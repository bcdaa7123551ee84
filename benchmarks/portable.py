"""One action of an MLP from each format, through `tfrl.load`, beside the SavedModel's signature."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import header, row

import tfrl


def main():
    observation = np.zeros((1, 4), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        run = tfrl.train("ppo", "CartPole-v1", steps=256, media=False, run_dir=Path(folder, "run"))
        kinds = ("savedmodel", "onnx", "litert")
        policies = {x: tfrl.load(tfrl.export(run, Path(folder, x), format=x)) for x in kinds}
    import tensorflow as tf

    signature = policies["savedmodel"].saved_model.signatures["serving_default"]
    calls = {"signature": lambda: signature(observation=tf.constant(observation))["action"].numpy()}
    calls |= {name: partial(policy.act, observation) for name, policy in policies.items()}
    times = {name: [] for name in calls}
    # In alternating blocks, so that a change in the machine's load touches all of them.
    for _ in range(10):
        for name, call in calls.items():
            for _ in range(200):
                started = time.perf_counter()
                call()
                times[name].append(1e6 * (time.perf_counter() - started))
    header("Call", "Median, microseconds", "Share of the signature's")
    for name, each in times.items():
        row(
            name, f"{np.median(each):.0f}", f"{np.median(each) / np.median(times['signature']):.3f}"
        )


if __name__ == "__main__":
    main()
