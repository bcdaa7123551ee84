"""Which column of a CSV log is what: by the user's word, or else by its heading."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, listed, suggest

_SEVERAL = ("observation", "next_observation", "action", "action_mask")
# Each optional column, with the names that Minari, D4RL, Gym and Open Bandit have for it.
OPTIONAL = {
    "episode": "episode|episode_0",
    "reward": "rewards?",
    "terminated": "terminated|terminations?|terminals?",
    "truncated": "truncated|truncations?|timeouts",
    "done": "dones?",
    "step": "step|time_?step",
    "log_prob": "(action_)?log_?prob(s|ability)?",
    "probability": "(action_|logging_|behaviou?r_)?(prob(s|ability)?|propensity(_score)?|pscore)",
}
_ROLES = (*_SEVERAL, *OPTIONAL)


def plain_name(heading: str) -> str:
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return re.sub(r"(observation|action)(?=\d)", r"\1_", name)


class Renaming:
    """From pairs such as `observation=stock,day` to tfrl's own name for each heading."""

    def __init__(self, pairs: Sequence[str] = ()) -> None:
        roles: dict[str, list[str]] = {}
        for pair in pairs:
            role, _, headings = pair.partition("=")
            if (role := plain_name(role)) not in _ROLES or not headings.strip():
                raise InputError(
                    f"--column {pair!r:.60} should be ROLE=NAME.{suggest(role, _ROLES)} The roles "
                    f"are {', '.join(_ROLES)}."
                )
            names = headings.split(",") if role in _SEVERAL else [headings]
            roles.setdefault(role, []).extend(filter(None, map(plain_name, names)))
        self._roles, self.given = set(roles), dict[str, str]()
        for role, names in roles.items():
            if len(names) > 1 and role not in _SEVERAL:
                raise InputError(f"--column names several columns for {role}. Keep one.")
            for index, name in enumerate(names):
                if name in self.given:
                    raise InputError(
                        f"--column gives {name} two roles. Copy that column, or keep one."
                    )
                self.given[name] = f"{role}_{index}" if len(names) > 1 else role

    def __call__(self, heading: str) -> str:
        """A column whose role another has taken is passed over."""
        name = plain_name(heading)
        is_replaced = re.sub(r"_\d+$", "", name) in self._roles
        return self.given.get(name, f"former_{name}" if is_replaced else name)

    def is_header(self, cells: list[str]) -> bool:
        known = r"(episode|reward|obs\w*|action)(_\d+)?"
        found = {x for x in map(self, cells) if re.fullmatch(known, x)}
        return len(found) > 1 and found != {"episode", "reward"}


def positions(table: Any, spec: EnvSpec | None) -> dict[str, list[int]]:
    """Of each thing that is read. With no spec, the header says how many numbers each has."""
    names = table.names
    sizes = {x: sum(bool(re.fullmatch(rf"{x}_\d+", name)) for name in {*names}) for x in _SEVERAL}
    if spec:
        mask = spec.leaf(MASK)
        sizes[MASK] = mask.size if mask and not mask.path and sizes[MASK] else 0
        sizes["observation"], sizes["action"] = sum(x.size for x in spec.inputs), spec.action.size
    wanted = {x: _numbered(table, x, sizes[x] or 1) for x in ("observation", "action")}
    if set(following := [f"next_{x}" for x in wanted["observation"]]) <= set(names):
        wanted["next_observation"] = following
    if sizes[MASK] > 1:
        wanted[MASK] = _numbered(table, MASK, sizes[MASK])
    without_units = [
        plain_name(re.sub(r"[(\[].*", "", heading)) if plain_name(heading) == name else name
        for heading, name in zip(table.headings, names, strict=True)
    ]
    for what, pattern in OPTIONAL.items():
        found = [x for x, y in zip(names, without_units, strict=True) if re.fullmatch(pattern, y)]
        if what not in names and len(set(found)) > 1:
            raise InputError(f"{table.path} has the columns {listed(found)}. Name one {what}.")
        if what in names or found:
            wanted[what] = [what] if what in names else found[:1]
    if "terminated" in wanted:
        wanted.pop("done", None)
    counts, places = Counter(names), {name: at for at, name in enumerate(names)}
    if twice := [x for each in wanted.values() for x in each if counts[x] > 1]:
        raise InputError(f"{table.path} has the column {twice[0]} twice. Keep one.")
    return {what: [places[x] for x in each] for what, each in wanted.items()}


def _numbered(table: Any, what: str, count: int) -> list[str]:
    present = set(table.names)
    names = [what] if count == 1 and what in present else [f"{what}_{n}" for n in range(count)]
    others = sorted(present - set(names))
    extra = [x for x in others if re.fullmatch(rf"{what}_\d+", x)]
    missing = [name for name in names if name not in present]
    if missing or extra:
        fault = f"has no column {missing[0]}" if missing else f"has the column {extra[0]}"
        raise InputError(
            f"{table.path} {fault}, and the environment's {what} is {names[0]} to {names[-1]}."
            + (suggest(missing[0], others) if missing and not extra else "")
            + f" Name yours with --column {what}=NAME."
        )
    return names
