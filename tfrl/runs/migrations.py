"""Bringing the arrays of an older checkpoint up to date."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
FORMER_NAMES = {"target_critics": "targets", "reward_transform": "shaping"}
"""Of parts, in formats 1 and 2. An outside agent may still use the former name for its own."""
_NORMALIZER_EPSILON, _BATCH_NORM_EPSILON = 1e-8, 1e-3


def with_epsilon(arrays: Arrays) -> Arrays:
    """Formats 1 and 2 added it to the variance of observations as they divided by it."""
    return {
        key: x + _NORMALIZER_EPSILON if _is_variance(key, x) else x for key, x in arrays.items()
    }


def without_batch_norm(parts: dict[str, Arrays]) -> set[str]:
    """Fold format 2's --batch-norm into dense layers. Returns the parts that start afresh."""
    critics = parts.get("critics", {})
    norms = [re.fullmatch(r"torsos\.(\d+)\.norms\.(\d+)\.gamma", key) for key in critics]
    for critic, index in [(x[1], int(x[2])) for x in norms if x]:
        gamma, beta, mean, variance = (
            critics.pop(f"torsos.{critic}.norms.{index}.{name}")
            for name in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        scale = gamma / np.sqrt(variance + _BATCH_NORM_EPSILON)
        shift = beta - mean * scale
        layer = f"torsos.{critic}.hidden.{max(index - 1, 0)}"
        layer = layer if f"{layer}.kernel" in critics else f"heads.{critic}"
        kernel, bias = critics[f"{layer}.kernel"], critics[f"{layer}.bias"]
        # The first came before its dense layer, and each other one after its own.
        critics[f"{layer}.kernel"] = kernel * (scale if index else scale[:, None])
        critics[f"{layer}.bias"] = bias * scale + shift if index else bias + shift @ kernel
    if not any(norms):
        return set()
    parts["target_critics"] = critics
    return {"critic_optimizer"}


def critic_into_policy(saved: dict[str, Arrays], parts: Mapping[str, Any]) -> None:
    """Format 3 kept IQL's V as a part of its own, `value`, which no export held."""
    for name in [x for x in saved if x.partition("@")[0] == "value" and x not in parts]:
        policy, optimizer = (name.replace("value", x) for x in ("policy", "value_optimizer"))
        if getattr(parts.get(policy), "value_head", None) is None:
            continue
        first = len(saved[policy])
        for key, values in saved.pop(name).items():
            saved[policy][str(first + int(key)) if key.isdigit() else _in_policy(key)] = values
        saved[optimizer] = {
            f"{policy}.{_in_policy(key.partition('.')[2])}" if "." in key else key: x
            for key, x in saved.get(optimizer, {}).items()
        }


def _in_policy(key: str) -> str:
    return f"critic_{key}" if key.startswith("torso") else f"value_{key}"


def _is_variance(key: str, values: np.ndarray) -> bool:
    return bool(re.search(r"encoder\.normalizers\..*\.variance$", key)) and values.dtype == float
