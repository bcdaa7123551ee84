"""What goes live in a model's folder: the version that is served now, a new one, or an old one."""

import logging
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tfrl.core.errors import InputError, RunError
from tfrl.core.policy import SignaturePolicy
from tfrl.exporting.admission import Contest, admit, outputs_of
from tfrl.exporting.description import Description
from tfrl.exporting.labels import (
    labels_to_change,
    read_labels,
    seconds_since_labelled,
    write_labels,
)
from tfrl.exporting.saved_model import saved
from tfrl.exporting.saved_policy import SavedPolicy
from tfrl.exporting.versions import (
    add_version,
    history_of,
    locked,
    models_in,
    read_ledger,
    retire,
    retired_in,
    versions_in,
    write_ledger,
)
from tfrl.options.commands import RollbackOptions

log = logging.getLogger(__name__)

_LISTED = ("agent", "step", "run", "created", "score", "metric")


def live_version(folder: Path, remedy: str) -> SavedPolicy | None:
    """The newest version that loads, which is the one that a server answers with."""
    for path in reversed(versions_in(folder).values()):
        try:
            return SavedPolicy(path)
        except RunError as error:
            _warn_of(error, path)
        except InputError as error:
            raise InputError(f"{error} It is live, so use another folder, or {remedy}.") from None
    return None


def release(
    policy: SignaturePolicy,
    description: Description,
    folder: Path,
    remedy: str,
    contest: Contest | None,
    must_win: bool = False,
) -> Path:
    """Add a policy as the newest version, if `admit` agrees. With no contest, it is not asked."""
    with ExitStack() as stack:
        export = stack.enter_context(saved(policy, description))
        stack.enter_context(locked(folder))
        if contest and (live := live_version(folder, remedy)):
            admit(policy, description, live, remedy, contest, must_win)
            if len(outputs_of(live, live)) == 1 < len(outputs_of(policy, live)):
                log.info("The live version answers with the action alone, so this one does too.")
                export = stack.enter_context(saved(policy, description, only_action=True))
        return add_version(export, folder)


def listing(folder: Path) -> list[dict[str, Any]]:
    """Each version of the model, or of all the models, in this folder."""
    rows = []
    for model, versions in _models(folder).items():
        home = next(iter(versions.values())).parent
        copies, labels, live = read_ledger(home)["copies"], read_labels(home), None
        for number, path in sorted((retired_in(home) | versions).items()):
            row = {"model": model, "version": number, "path": str(path), "live": False}
            row["retired"] = number not in versions
            row["labels"] = sorted(name for name, x in labels.items() if x == number)
            if policy := _sound(path):
                said = policy.description
                live = live if row["retired"] else row
                row |= {key: getattr(said, key) for key in _LISTED}
                row |= {"env": said.env_config.id, "copy_of": copies.get(str(number))}
            rows.append(row)
        if live:
            live["live"] = True
    return rows


def timeline(folder: Path) -> list[dict[str, Any]]:
    """What was live when, for each model."""
    homes = {name: next(iter(x.values())).parent for name, x in _models(folder).items()}
    return [{"model": name} | span for name, home in homes.items() for span in history_of(home)]


def roll_back(folder: Path, options: RollbackOptions) -> tuple[Path, int]:
    """Copy an earlier version in as the newest, and retire those between.

    Returns the copy's path, and the earlier one's number. No caller of the newest version or of a
    label is failed by any step, and one that is cut short is finished by the next.
    """
    if not (seen := versions_in(folder)):
        raise InputError(f"{folder} holds models. Name one: {', '.join(_models(folder))}.")
    with locked(folder):
        versions, ledger = versions_in(folder), read_ledger(folder)
        if options.to is None and versions != seen:
            raise InputError(
                f"Another command has just changed {folder}. See `tfrl versions {folder}`, and "
                "roll back again if that is still wanted."
            )
        unfinished = ledger.get("unfinished")
        labels = read_labels(folder) and labels_to_change(folder)
        number, earlier = _earlier(folder, unfinished if options.to is None else options.to)
        if not options.force and (live := live_version(folder, "add --force")):
            admit(earlier, earlier.description, live, "add --force")
        source = versions.get(number) or earlier.path.rename(folder / str(number))
        if not (copy := versions.get(ledger["last"]) if number == unfinished else None):
            origin = ledger["copies"].get(str(number), number)
            copy = add_version(source, folder, origin, unfinished=number)
        later = [x for x in versions if number < x < int(copy.name)]
        if moved := {name: number for name, x in labels.items() if x in later}:
            log.info("Moved the labels of the later versions to %d: %s.", number, ", ".join(moved))
        if labels:
            write_labels(folder, labels | moved)
        # A server must first have loaded the earlier version, and have read the labels.
        is_loading = number not in versions or number == unfinished
        if (
            later
            and (wait := options.wait - (0 if is_loading else seconds_since_labelled(folder))) > 0
        ):
            log.info("Giving servers %.0f seconds to follow.", wait)
            time.sleep(wait)
        for each in later:  # The one that was live goes last, so that no other gets a turn.
            retire(versions[each])
        write_ledger(folder, last=int(copy.name), copies=read_ledger(folder)["copies"])
    return copy, number


def _earlier(folder: Path, to: int | None) -> tuple[int, SavedPolicy]:
    versions, copies = versions_in(folder), read_ledger(folder)["copies"]
    if to is None:
        # Going back twice goes further back, and not to the version that was just left.
        origin = copies.get(str(max(versions)), max(versions))
        wanted = {x: versions[x] for x in reversed(versions) if copies.get(str(x), x) < origin}
    else:
        wanted = {x: path for x, path in (retired_in(folder) | versions).items() if x == to}
    for number, path in wanted.items():
        if policy := _sound(path):
            return number, policy
    which = "before the live one" if to is None else to
    raise InputError(f"{folder} has no sound version {which}. See `tfrl versions {folder}`.")


def _models(folder: Path) -> dict[str, dict[int, Path]]:
    if not (models := models_in(folder)):
        raise InputError(f"{folder} holds no numbered model versions. `tfrl export` writes them.")
    return models


def _sound(path: Path) -> SavedPolicy | None:
    try:
        return SavedPolicy(path)
    except RunError as error:
        _warn_of(error, path)
    except InputError as error:
        log.warning("%s", error)
    return None


def _warn_of(error: RunError, path: Path) -> None:
    advice = " It can keep TF-Serving from starting: delete it, or use `tfrl rollback`."
    log.warning("%s.%s", str(error).rstrip("."), advice * path.name.isdigit())
