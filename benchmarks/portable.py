"""One action of an MLP from each format, through `tfrl.load`, beside the SavedModel's signature."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import header, median_seconds, row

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
    seconds = median_seconds(calls)
    header("Call", "Median, microseconds", "Share of the signature's")
    for name, each in seconds.items():
        row(name, f"{1e6 * each:.0f}", f"{each / seconds['signature']:.3f}")


if __name__ == "__main__":
    main()
