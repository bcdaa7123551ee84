"""Every option, preset and name that a release has removed, with what to use in its place."""

from typing import Any

from tfrl.core.errors import flag

RENAMED_OPTIONS = {
    "picture_size": "image_size",
    "center_pictures": "center_images",
    "grey": "grayscale",
    "rehearse_steps": "imitation_steps",
}
# Each with the value at which it changed nothing; None if it never changed what is learned.
REMOVED_OPTIONS: dict[str, tuple[Any, str]] = {
    "batch_norm": (False, "--layer-norm"),
    "chunk_size": (None, "nothing: the size follows from the observation's"),
    "critic_tau": (1, "nothing: values come from the present weights"),
    "entropy_floor": (0, "--log-barrier"),
    "priority_correction": (0.5, "--prioritized alone"),
    "priority_exponent": (0.5, "--prioritized alone"),
    "target_noise_clip": (0.5, "--target-noise alone, which is clipped at 2.5 deviations"),
}
_MATCHED_BY_A_RECIPE = """
    a2c-cartpole a2c-lunarlander dqn-acrobot dqn-cartpole dqn-lunarlander dqn-taxi
    ppo-acrobot ppo-cartpole ppo-lunarlander ppo-lunarlander-continuous ppo-pendulum ppo-taxi
    sac-lunarlander sac-pendulum td3-pendulum
"""
REMOVED_PRESETS = {
    **dict.fromkeys(_MATCHED_BY_A_RECIPE.split(), "no --preset, so that a recipe is chosen"),
    **{f"{x}-mujoco": f"--preset {x}-control" for x in ("ppo", "sac")},
    **dict.fromkeys(("ppo-pong", "ppo-pong-sticky"), "--preset ppo-pong-pixels"),
    "zoo-ppo-atari": "--preset ppo-atari",
    **{
        f"zoo-{x}": f"--config benchmarks/zoo/{x}.toml, from tfrl's repository"
        for x in ("dqn-cartpole", "ppo-cartpole", "ppo-memory", "sac-pendulum")
    },
}
_REMOVED_NAMES = {"Shaping": "RewardTransform"}


def removed(name: str) -> str:
    """A sentence for an error, or nothing if tfrl never had this name."""
    key = name.lstrip("-").removeprefix("no-").replace("-", "_")
    if key in RENAMED_OPTIONS:
        return f"{flag(key)} was renamed. Use {flag(RENAMED_OPTIONS[key])}."
    if key in REMOVED_OPTIONS:
        return f"{flag(key)} was removed. Use {REMOVED_OPTIONS[key][1]}."
    remedy = (REMOVED_PRESETS | _REMOVED_NAMES).get(name)
    return f"{name} was removed. Use {remedy}." if remedy else ""
