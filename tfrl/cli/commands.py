"""One function a command. Each returns its JSON result and its text, and imports what it needs."""

import logging
import re
import signal
import textwrap
import threading
from itertools import combinations, groupby
from typing import Any

import tomli_w

from tfrl import api
from tfrl.config.preset import all_presets, named_preset
from tfrl.config.recipes import is_recipe
from tfrl.core.env_spec import score_text
from tfrl.core.errors import InputError, require
from tfrl.evaluation.results import difference
from tfrl.exporting.labels import set_labels
from tfrl.exporting.loading import require_loadable
from tfrl.options import commands
from tfrl.options.base import validate
from tfrl.system import runtime
from tfrl.system.files import user_path
from tfrl.system.tables import aligned
from tfrl.training.lifecycle import Training

log = logging.getLogger(__name__)
Arguments = dict[str, Any]
Outcome = tuple[dict[str, Any], str]


def run_train(arguments: Arguments) -> Outcome:
    runtime.require_tensorflow()
    from tfrl.cli.progress import follow

    if not arguments.keys() & commands.SeveralSeeds.model_fields.keys():
        end = follow(Training(**arguments))
        return end.to_json(), end.summary()
    from tfrl.experiments.seed_set import train_seeds

    def follow_and_tell(training: Training) -> Any:
        log.info("%s", (end := follow(training)).summary())
        return end

    parent, ends = train_seeds(arguments, follow_and_tell)
    result = {"run_dir": str(parent), "runs": [end.to_json() for end in ends]}
    return result, f"To compare them: tfrl compare {parent}"


def run_resume(arguments: Arguments) -> Outcome:
    training = Training.resume(**arguments)
    from tfrl.cli.progress import follow

    end = follow(training)
    return end.to_json(), end.summary()


def run_sweep(arguments: Arguments) -> Outcome:
    result = api.sweep(**arguments)
    from tfrl.experiments.sweep_report import text

    return result, text(result)


def run_eval(arguments: Arguments) -> Outcome:
    names = arguments.pop("policies")
    evaluations = api.evaluate(names, **arguments)
    if len(names) == 1:
        return evaluations[0].to_json(), str(evaluations[0])
    require("scipy", "Comparing policies", None)
    named, gaps = list(zip(names, evaluations, strict=True)), []
    lines = [f"{name}\n{textwrap.indent(str(result), '  ')}" for name, result in named]
    for (baseline, theirs), (name, ours) in combinations(named, 2):
        gaps.append(gap := {"policy": name, "baseline": baseline} | difference(ours, theirs))
        lines.append(f"{name} less {baseline}: {score_text(gap['difference'])}")
        if gap["low"] is not None:
            lines[-1] += f" (90% interval: {score_text(gap['low'])} to {score_text(gap['high'])})"
    policies = [{"policy": name} | result.to_json() for name, result in named]
    return {"policies": policies, "differences": gaps}, "\n".join(lines)


def run_estimate(arguments: Arguments) -> Outcome:
    result = api.estimate(*arguments.pop("policies"), **arguments)
    from tfrl.estimating.estimates import text

    return result, text(result)


def run_label(arguments: Arguments) -> Outcome:
    pairs = [pair.partition("=") for pair in arguments.get("labels", [])]
    if not all(equals for _, equals, _ in pairs) or len({x[0] for x in pairs}) < len(pairs):
        raise InputError("Write each label once, as NAME=VERSION: stable=3, or canary=none.")
    labels = set_labels(
        user_path(arguments["model"]), {name: x for name, _, x in pairs}, require_loadable
    )
    lines = [f"{name} is version {number}." for name, number in sorted(labels.items())]
    return {"labels": labels}, "\n".join(lines) or "The model has no labels."


def run_record(arguments: Arguments) -> Outcome:
    result = api.record(**arguments)
    text = "Recorded {episodes:,} episodes of {env}, {steps:,} steps in all, to {path}."
    return (
        result,
        f"{text.format(**result)} Their mean return is {score_text(result['mean_return'])}.",
    )


def run_export(arguments: Arguments) -> Outcome:
    path = api.export(**arguments)
    number = re.fullmatch(r"(?:policy-)?([0-9]+)", path.stem)
    result = {"path": str(path), "version": number and int(number[1])}
    return result, f"Exported {f'version {number[1]} ' if number else ''}to {path}."


def run_trust(arguments: Arguments) -> Outcome:
    allowed = api.trust(arguments["source"])
    text = "\n".join(f"Allowed: {each}" for each in allowed)
    return {"allowed": allowed}, text or "It names no code and no place, so it needs no trust."


def run_versions(arguments: Arguments) -> Outcome:
    runtime.start_tensorflow()
    from tfrl.exporting.releases import listing, timeline

    versions = listing(user_path(arguments["folder"]))
    rows = [["Model", "Version", "Created", "Agent", "Environment", "Step", "Score", "Run", ""]]
    for x in versions:
        score = "-" if x.get("score") is None else score_text(x["score"])
        notes = [note for note in ("live", "retired") if x[note]] + x["labels"]
        notes += ["cannot be loaded"] * ("agent" not in x)
        notes += [f"a copy of {x['copy_of']}"] if x.get("copy_of") else []
        facts = map(x.get, ("model", "version", "created", "agent", "env", "step"))
        cells = ["-" if fact is None else str(fact) for fact in facts]
        rows.append([*cells, score, (x.get("run") or "-")[:8], ", ".join(notes)])
    history, spans = (
        timeline(user_path(arguments["folder"])),
        [["Model", "For", "Version", "From", "Until", ""]],
    )
    for x in history:
        cause = f"a rollback to {x['copy_of']}" if x["copy_of"] else ""
        spans.append(
            [
                x["model"],
                x["label"] or "(newest)",
                str(x["version"]),
                x["from"],
                x["until"] or "now",
                cause,
            ]
        )
    return {"versions": versions, "history": history}, f"{aligned(rows)}\n\n{aligned(spans)}"


def run_rollback(arguments: Arguments) -> Outcome:
    options = validate(commands.RollbackOptions, arguments)
    runtime.start_tensorflow()
    from tfrl.exporting.releases import roll_back

    path, source = roll_back(user_path(arguments["folder"]), options)
    result = {"path": str(path), "version": int(path.name), "copy_of": source}
    return result, (
        f"Version {path.name} is a copy of version {source}, and those between are retired. "
        "Servers move to it by themselves."
    )


def run_serve(arguments: Arguments) -> Outcome:
    runtime.require_tensorflow()
    from tfrl.serving.server import serve

    stop = threading.Event()
    received: list[int] = []

    def drain(number: int, frame: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        # From another thread: this one may be inside the event's own lock.
        threading.Thread(target=stop.set).start()

    options = validate(commands.ServeOptions, arguments)
    previous = {number: signal.signal(number, drain) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        serve(user_path(arguments["folder"]), options, stop)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received == [signal.SIGINT]:
        raise KeyboardInterrupt
    return {}, ""


def run_play(arguments: Arguments) -> Outcome:
    from tfrl.serving.playing import play_served

    connection = validate(commands.ConnectionOptions, arguments)
    return play_served(connection, validate(commands.EpisodeOptions, arguments))


def run_actor(arguments: Arguments) -> Outcome:
    runtime.require_tensorflow()
    require("pymongo", "An actor", "mongo")
    require("lz4", "An actor", "mongo")
    from tfrl.distributed.actor import act_for_store

    result = act_for_store(validate(commands.ActorOptions, arguments))
    return result, f"Sent {result['batches']:,} batches, {result['steps']:,} steps."


def run_compare(arguments: Arguments) -> Outcome:
    plot = commands.CompareOptions.model_fields["plot"].default
    result = api.compare(arguments.pop("runs"), **{"plot": plot} | arguments)
    from tfrl.experiments.comparison_report import text

    return result, text(result)


def run_presets(arguments: Arguments) -> Outcome:
    if "name" in arguments:
        preset = named_preset(arguments["name"])
        values = {"agent": preset.agent, **preset.options}
        return vars(preset), f"# {preset.description}\n{tomli_w.dumps(values)}".rstrip()
    presets = sorted(all_presets().values(), key=lambda x: not is_recipe(x.name))
    lines = []
    for are_recipes, group in groupby(presets, lambda x: is_recipe(x.name)):
        title = (
            "Recipes, which tfrl chooses from the spaces:" if are_recipes else "\nOther presets:"
        )
        lines += [title, *(f"  {each.name:<20}{each.description}" for each in group)]
    return {"presets": [vars(each) for each in presets]}, "\n".join(lines)
