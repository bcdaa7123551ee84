"""`tfrl export`: which format is meant, what must hold first, and where the result goes."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tfrl.config import trust
from tfrl.core.errors import InputError, RunError, listed, require
from tfrl.exporting import cards, portable
from tfrl.exporting.loading import Choice, load_policy
from tfrl.exporting.versions import check_export_folder
from tfrl.options.commands import ExportOptions
from tfrl.system import runtime

log = logging.getLogger(__name__)


def export(source: Path, to: Path, checkpoint: Choice, options: ExportOptions) -> Path:
    kind, is_file = _format_of(to, options)
    runtime.require_tensorflow()
    if kind in ("onnx", "litert"):
        require("tf2onnx" if kind == "onnx" else "ai_edge_litert", f"The {kind} format", kind)
        portable.require_runtime(kind)
    for module in ("tf2onnx", "emx_onnx_cgen") if kind == "c" else ():
        require(module, "The c format", kind)
    for file in [to, *[to.with_suffix(".h")] * (kind == "c")] if is_file else ():
        if file.exists() and not options.force:
            raise InputError(f"{file} exists. Name a folder, for the next number; or add --force.")
    home = to.parent if is_file else to
    if options.card:
        cards.require_replaceable(home, options.force)
    policy, description = load_policy(source, None, checkpoint, options.seat)
    if isinstance(policy, portable.PortablePolicy):
        raise InputError(f"{source} cannot be converted again. Export from its run or SavedModel.")
    if kind in ("keras", "litert", "c") and any(x.rows for x in policy.spec.inputs):
        raise InputError(f"{kind} cannot take a list of any length. Use onnx or savedmodel.")
    if description.limits_missed and not options.force:
        raise InputError(
            f"This policy misses its limits: {description.limits_missed}. Add --force."
        )
    from tfrl.exporting import admission, converting, releases, saved_model, saved_policy

    if kind == "savedmodel":
        check_export_folder(to)
    with ExitStack() as stack:
        card = stack.enter_context(cards.prepared(source, policy)) if options.card else None
        if kind == "savedmodel":
            contest = (
                None
                if options.force
                else partial(admission.side_by_side, policy, description, source)
            )
            path = releases.release(policy, description, to, "add --force", contest)
        else:
            saved = saved_policy.SavedPolicy(
                stack.enter_context(saved_model.saved(policy, description))
            )
            path = converting.convert(saved, policy, kind, to, _may_play(source, policy))
        if card:
            card.write(home, path)
    for leaf in (*description.env_spec.inputs, *description.env_spec.actions):
        for element, labels in leaf.labels.items():
            meanings = listed([f"{code} for {x}" for code, x in enumerate(labels)])
            log.info("Outside tfrl, %s is a code: %s.", leaf.columns[int(element)], meanings)
    if steps := description.env_config.outside_the_model:
        log.info(
            "The model does not include %s. `tfrl play` rebuilds that; other callers must do it "
            "themselves.", ", ".join(steps),
        )  # fmt: skip
    return path


def _format_of(to: Path, options: ExportOptions) -> tuple[str, bool]:
    """The format, and whether `to` names the file itself."""
    suffix = "" if to.is_dir() else to.suffix.lower()
    by_suffix = {suffix: kind for kind, suffix in portable.SUFFIXES.items()}.get(suffix)
    kind = options.format or by_suffix or "savedmodel"
    if suffix in (".h5", ".hdf5", ".pb") or by_suffix not in (None, kind):
        raise InputError(
            f"A {suffix} file cannot be written as {kind}. Name a folder, or a .onnx, .tflite, "
            ".keras or .c file with no --format."
        )
    return kind, kind == by_suffix


def _may_play(source: Path, policy: Any) -> bool:
    """Whether the environment may be built, to check the file in."""
    choices = trust.env_choices(policy.description.env_config)
    try:
        trust.check(source, choices)
    except (InputError, RunError):
        return False
    trust.approve(choices)  # The file may come to lie beside the project's own code.
    return True
