"""Iterate over training to log and to stop. Leaving the block evaluates and saves."""

import tfrl

with tfrl.Training("ppo", "CartPole-v1", seed=0, eval_every=2000) as training:
    for progress in training:
        if progress.eval_return is not None:
            print(progress.steps, progress.eval_return, progress.metrics["policy/entropy"])
            if progress.eval_return >= 150:
                break
print("Saved in", training.run_dir)
