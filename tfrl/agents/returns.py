"""Returns and advantages, as pure functions of time-major [T, N] arrays."""

from typing import Any

import numpy as np


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminal: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al., 2016). This is the one place that knows what an episode's end means.

        delta[t] = r[t] + gamma * (1 - terminal[t]) * V(s'[t]) - V(s[t])
        A[t] = delta[t] + gamma * lambda * (1 - ended[t]) * A[t + 1]

    A time limit is `ended` but not `terminal`: it bootstraps, and it stops the trace.
    """
    if not rewards.shape == values.shape == next_values.shape == terminal.shape == ended.shape:
        raise ValueError("Rewards, values and flags must all have the shape [T, N].")
    advantages: np.ndarray = rewards + np.where(terminal, 0, gamma * next_values) - values
    carried = np.where(ended | terminal, 0, gamma * gae_lambda).astype(advantages.dtype)
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def rewards_to_go(rewards: np.ndarray, ended: np.ndarray, gamma: float) -> np.ndarray:
    """G[t] = r[t] + gamma * G[t + 1], within each episode."""
    zeros = np.zeros_like(rewards)
    return generalized_advantages(rewards, zeros, zeros, ended, ended, gamma, 1.0)


def against_group(advantages: np.ndarray, mask: np.ndarray, size: int) -> np.ndarray:
    """Less the mean of the others of its group that are still playing at that step.

    They meet the same luck, and their actions are independent of this one's, so no bias comes in.
    """
    if size == 1:
        return advantages
    values, playing = (x.reshape(len(mask), -1, size) for x in (advantages * mask, mask))
    others = (playing.sum(axis=2, keepdims=True) - playing).clip(1)
    luck = (values.sum(axis=2, keepdims=True) - values) / others
    return np.asarray(advantages - luck.reshape(mask.shape), advantages.dtype)


def episode_numbers(ended: np.ndarray) -> np.ndarray:
    """Number the episodes from 0, down each environment in turn."""
    starts = np.concatenate([np.ones_like(ended[:1]), ended[:-1]])
    return (np.cumsum(starts.T) - 1).reshape(starts.T.shape).T


def full_returns(rewards: np.ndarray, ended: np.ndarray, gamma: float) -> np.ndarray:
    """Give every step the return of its whole episode."""
    episodes = episode_numbers(ended)
    _, first_steps = np.unique(episodes, return_index=True)
    returns: np.ndarray = rewards_to_go(rewards, ended, gamma).ravel()[first_steps][episodes]
    return returns


def standardized(
    values: np.ndarray, groups: np.ndarray | None = None, scale: Any = 0
) -> np.ndarray:
    """Zero mean and unit deviation within each group of a flat array. Equal values give zeros.

    A `scale` takes the place of each group's own deviation.
    """
    _, groups = np.unique(np.zeros(len(values)) if groups is None else groups, return_inverse=True)
    sizes = np.bincount(groups)
    centred = values - (np.bincount(groups, values) / sizes)[groups]
    deviations = np.sqrt(np.bincount(groups, centred**2) / sizes)
    result: np.ndarray = (centred / (scale or deviations[groups] + 1e-8)).astype(np.float32)
    return result


def explained_variance(values: np.ndarray, targets: np.ndarray) -> float:
    """1 for a perfect critic, 0 for one no better than a constant."""
    targets = targets.astype(np.float64)
    variance = targets.var()
    return float(1 - (targets - values).var() / variance) if variance > 1e-12 else 0.0
