"""One function a command. Each returns its JSON result and its text, and imports what it needs."""

import logging
import signal
import threading
from typing import Any

import tomli_w

from tfrl import runtime
from tfrl.config import commands
from tfrl.config.options import validate
from tfrl.config.preset import all_presets, named_preset
from tfrl.config.resolve import resolve
from tfrl.core import score_text
from tfrl.errors import InputError, require
from tfrl.files import user_path
from tfrl.training.lifecycle import Training

log = logging.getLogger(__name__)
Arguments = dict[str, Any]
Outcome = tuple[dict[str, Any], str]


def run_train(arguments: Arguments) -> Outcome:
    runtime.require_tensorflow()
    from tfrl.runs.directory import new_run_path

    seeds = validate(commands.SeveralSeeds, {"seeds": arguments.pop("seeds", ())}).seeds
    if not seeds:
        return _follow(Training(**arguments))
    if "seed" in arguments or len(set(seeds)) < len(seeds):
        raise InputError("Give each seed once, in --seeds, and leave out --seed.")
    config, parent = resolve(None, None, arguments)
    if config.run.store or config.run.publish_to:
        raise InputError("--store and --publish-to serve one run at a time. Use --seed.")
    parent = parent or new_run_path(config)
    # All are checked before the first one starts.
    plans = [arguments | {"seed": seed, "run_dir": parent / f"seed-{seed}"} for seed in seeds]
    waiting = [Training(**plan) for plan in plans]
    results = []
    while waiting:
        result, text = _follow(waiting.pop(0))
        results.append(result)
        log.info("%s", text)
    return {"run_dir": str(parent), "runs": results}, f"To compare them: tfrl compare {parent}"


def run_resume(arguments: Arguments) -> Outcome:
    return _follow(Training.resume(**arguments))


def run_eval(arguments: Arguments) -> Outcome:
    from tfrl import api

    result = api.evaluate(**arguments).to_json()
    return result, _scores(result)


def run_export(arguments: Arguments) -> Outcome:
    from tfrl import api

    path = api.export(**arguments)
    result = {"path": str(path), "version": int(path.name)}
    return result, f"Exported version {path.name} to {path}."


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
    result = play_served(connection, validate(commands.EpisodeOptions, arguments))
    latency = result["latency_ms"]
    return result, (
        f"{_scores(result)}\nServed by {result['model']} version {result['version']}; "
        f"latency {latency['p50']:.2f} ms (p50), {latency['p99']:.2f} ms (p99)."
    )


def run_actor(arguments: Arguments) -> Outcome:
    runtime.require_tensorflow()
    require("pymongo", "An actor", "mongo")
    require("lz4", "An actor", "mongo")
    from tfrl.distributed.actor import act_for_store

    result = act_for_store(validate(commands.ActorOptions, arguments))
    return result, f"Sent {result['batches']:,} batches, {result['steps']:,} steps."


def run_compare(arguments: Arguments) -> Outcome:
    runtime.require_tensorflow()
    from tfrl.comparing.report import compare

    paths = [user_path(run) for run in arguments["runs"]]
    return compare(paths, validate(commands.CompareOptions, arguments))


def run_presets(arguments: Arguments) -> Outcome:
    if "name" in arguments:
        preset = named_preset(arguments["name"])
        values = {"agent": preset.agent, **preset.options}
        return vars(preset), f"# {preset.description}\n{tomli_w.dumps(values)}".rstrip()
    presets = all_presets().values()
    lines = [f"{each.name:<28}{each.description}" for each in presets]
    return {"presets": [vars(each) for each in presets]}, "\n".join(lines)


def _follow(training: Training) -> Outcome:
    from tfrl.cli.progress import follow

    end = follow(training)
    score = "no episode ended"
    if end.mean_return is not None:
        score = f"last {min(20, end.episodes)} episodes {score_text(end.mean_return)}"
    score += "" if end.eval_return is None else f", final evaluation {score_text(end.eval_return)}"
    speed = f" ({end.steps_per_second:,.0f} steps/s)" if end.steps_per_second else ""
    text = (
        f"{end.steps:,} steps in {end.seconds:.0f} s{speed}; {score}.\nThe run is in {end.run_dir}"
    )
    return end.to_json(), text


def _scores(result: dict[str, Any]) -> str:
    returns = result["returns"]
    mean, low, high = map(score_text, (result["mean_return"], min(returns), max(returns)))
    lines = [
        f"{result['env']}: mean return {mean} over {len(returns)} episodes "
        f"(from {low} to {high}, seed {result['seed']})."
    ]
    if "success_rate" in result:
        lines.append(f"Success rate: {result['success_rate']:.1%}.")
    if others := [
        f"{key} {score_text(x)}" for key, x in result["info"].items() if key != "is_success"
    ]:
        lines.append(f"Mean of the last step's info: {', '.join(others)}.")
    return "\n".join(lines)
