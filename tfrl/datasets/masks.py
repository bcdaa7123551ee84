"""Whether logged actions are ones that their masks allow."""

import logging
from collections.abc import Callable

import numpy as np

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError
from tfrl.datasets.log_writer import joined

log = logging.getLogger(__name__)


def are_legal(spec: EnvSpec, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[B], for flat actions [B, A]."""
    lows = np.concatenate([x.bounds()[0] for x in spec.actions])
    is_discrete = [x.kind == "discrete" for x in spec.actions for _ in range(x.size)]
    places = (actions - lows)[:, is_discrete].astype(int) + np.cumsum([0, *spec.choices[:-1]])
    return np.asarray(np.take_along_axis(masks, places, axis=1).all(axis=1))


def check_masks(
    spec: EnvSpec, steps: Observations, files: np.ndarray, place: Callable[[int], str]
) -> None:
    """A logger may ignore its mask. A file that nearly always breaks it has it reversed."""
    if MASK not in steps or spec.action.ids:  # Only games have both, and logs of them are refused.
        return
    broken = ~are_legal(spec, steps[MASK], joined(spec.actions, steps))
    counts = np.bincount(files, broken)
    is_reversed = (counts >= 10) & (counts > 0.9 * np.bincount(files))
    if broken.any():
        rows = files == is_reversed.argmax() if is_reversed.any() else np.ones_like(broken)
        text = (
            f"{place(int((broken & rows).argmax()))}: its mask forbids an action, as in "
            f"{broken[rows].sum():,} of {rows.sum():,} steps. In {MASK}, 1 must mean legal, and "
            "in the row of the action that it governs."
        )
        if is_reversed.any():
            raise InputError(text)
        log.warning("%s", text)
