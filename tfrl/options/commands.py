"""The options of the commands other than `train`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tfrl.core.limits import MAX_ENVS, MAX_EPISODES, MAX_REPEATS
from tfrl.options.base import (
    Count,
    Fraction,
    NonNegative,
    Options,
    Positive,
    PositiveCount,
    Processes,
    Repeats,
    option,
    parse_count,
)
from tfrl.options.env import EnvArgs, GameKind, Wrappers
from tfrl.options.run import ColumnNames


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _varied(value: Any) -> Any:
    if isinstance(value, dict):
        texts = {
            k: ";".join(map(str, x)) + ";" if isinstance(x, list | tuple) else x
            for k, x in value.items()
        }
        return [f"{name}={text}" for name, text in texts.items()]
    return [value] if isinstance(value, str) else value


def _pins(value: Any) -> Any:
    pairs = (str(pin).rpartition("=") for pin in _listed(value))
    return [f"{model}{equals}{parse_count(number)}" for model, equals, number in pairs]


Numbers = Annotated[tuple[Count, ...], BeforeValidator(_listed)]


class SeveralSeeds(Options):
    """Several runs"""

    seeds: Annotated[Numbers, Field(max_length=MAX_REPEATS)] = option(
        (), "Train once for each, such as 1,2,3, in RUN_DIR/seed-N. Repeat the command to carry on."
    )
    jobs: Processes | None = option(None, "Runs at once. By default, one for each core or GPU.")


class SweepOptions(Options):
    """Sweep"""

    vary: Annotated[list[str], BeforeValidator(_varied)] = option(
        [], "NAME=0.9..0.999, NAME=log:1e-4..1e-2 or NAME=32,64,128; repeatable."
    )
    trials: Repeats = option(20, "Settings to try. The first is the preset as it stands.")
    jobs: Processes | None = option(
        None, "Runs at once. By default one for each core or GPU, up to a quarter of the trials."
    )
    prune: bool = option(True, "Stop a trial that is below the median of those before it.")
    leaders: Repeats = option(3, "How many of the best trials are run again on fresh seeds.")
    reruns: Repeats = option(3, "Fresh seeds for each of those.")


class EpisodeOptions(Options):
    """Episodes"""

    env: str | None = option(None, "By default, the one that the policy was trained on.")
    env_arg: EnvArgs = {}
    wrapper: Wrappers = []
    max_episode_steps: PositiveCount | None = option(None, "A time limit for these episodes.")
    action_mask: bool = option(
        False, "For a function: read masks, for its `mask` argument and its data."
    )
    episodes: Annotated[PositiveCount, Field(le=MAX_EPISODES)] | None = option(
        None, "How many to play. By default 10; among rivals 100, or 1 with a person."
    )
    seed: Count | None = option(None, "Without it, one is drawn and reported.")
    sample: bool | None = option(
        None, "Sample actions, in place of the greedy ones. By default, where rivals have secrets."
    )
    games: Annotated[PositiveCount, Field(le=MAX_ENVS)] | None = option(
        None, "Episodes played at once, as one batch. By default 10, or 1 when watching."
    )
    video: str | None = option(None, "Record to this .mp4 or .gif file.")
    render: bool = option(False, "Watch in a window.")
    log_to: str | None = option(None, "Append every step to this CSV file, for --logs.")
    log_megabytes: Positive = option(4096, "Past this size, the log's oldest parts are deleted.")
    against: str | None = option(
        None, "In a game: random, mcts:N, human, a run, an export or module:function."
    )
    seat: str | None = option(
        None, "In a game: a seat of the policy's side. By default, each in turn."
    )
    game: GameKind = None
    exploitability: bool = option(False, "For a small OpenSpiel game: what a best reply would win.")


class ConnectionOptions(Options):
    """Server"""

    server: str = option("127.0.0.1:8500", "HOST:PORT of TF-Serving or `tfrl serve`.")
    model: str = option("pong", "The model's name.")
    version: Count | None = option(None, "Pin a version. By default, follow the newest.")
    label: str | None = option(None, "Follow the version with this label, such as stable.")
    timeout: Positive = option(5.0, "Seconds allowed for one request.")
    wait: NonNegative = option(20.0, "Seconds to keep trying, at the start and through a restart.")
    tls: bool = option(False, "Connect with TLS.")
    tls_ca: str | None = option(None, "A PEM certificate to trust. Implies --tls.")


class ServeOptions(Options):
    """Server"""

    host: str = option("127.0.0.1", "There is no authentication, so think before you widen this.")
    port: Annotated[Count, Field(le=65535)] = option(8500, "0 picks a free one.")
    rest_port: Annotated[Count, Field(le=65535)] | None = option(
        None, "Also serve TF-Serving's REST API, and Prometheus metrics, on this port."
    )
    keep_versions: PositiveCount = option(2, "How many of each model's newest versions to serve.")
    pin: Annotated[tuple[str, ...], BeforeValidator(_pins)] = option(
        (), "Serve only these versions: 3,4 for every model, or pong=3 for one."
    )
    wait: bool = option(False, "Start even if the folder has no model yet.")
    max_requests: Processes = option(64, "Past this many at once, answer RESOURCE_EXHAUSTED.")
    log_to: str | None = option(None, "Append every decision to a CSV file in this folder.")
    log_megabytes: Positive = option(4096, "Past this size, a log's oldest parts are deleted.")
    tensor_content: bool = option(False, "Answer with raw bytes, in place of typed fields.")
    threads: Processes = option(1, "CPU threads for one request.")
    tls_cert: str | None = option(None, "A PEM certificate chain; turns on TLS.")
    tls_key: str | None = option(None, "Its PEM private key.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("TLS needs both --tls-cert and --tls-key.")
        return self

    def pinned(self, model: str) -> set[int]:
        pairs = [pin.rpartition("=") for pin in self.pin]
        own, common = ({int(x) for name, _, x in pairs if name == key} for key in (model, ""))
        return own or common


class ExportOptions(Options):
    """Export"""

    format: Literal["savedmodel", "onnx", "litert", "keras", "c"] | None = option(
        None, "By default a SavedModel, unless --to ends in .onnx, .tflite, .keras or .c."
    )
    card: bool = option(False, "Also write README.md and replay.mp4, for the Hugging Face Hub.")
    seat: str | None = option(None, "Whose policy, in a game whose seats differ in their spaces.")
    force: bool = option(
        False, "Go live even if it breaks callers or scores worse; replace a named file."
    )


class EstimateOptions(Options):
    """Estimate"""

    logs: str | None = option(None, "A CSV log, a folder of them, or a Minari data set.")
    column: ColumnNames = []
    gamma: Fraction = option(1.0, "The discount of the return.")
    unseen: bool = option(False, "No policy has learned from these logs, so all of them count.")
    max_episode_steps: Annotated[PositiveCount, Field(le=100_000)] | None = option(
        None, "The time limit, if no logged episode reaches it and the policy does not know it."
    )


class RollbackOptions(Options):
    """Rollback"""

    to: Count | None = option(None, "The version to go back to. By default, the one before.")
    force: bool = option(False, "Go back even if it breaks callers.")
    wait: Annotated[float, Field(ge=0, le=3600)] = option(
        12.0,
        "Seconds that servers get to load a version and follow its labels, where that is needed.",
    )


class DemoOptions(Options):
    """Demo"""

    seed: Count | None = option(None, "Without it, one is drawn and recorded.")
    pretrained: bool = option(False, "Skip training, and serve the shipped model.")
    steps: PositiveCount | None = option(None, "Stop training here, even if the score is under 18.")
    run_dir: str | None = option(None, "By default, a new folder under runs/.")


class ActorOptions(Options):
    """Actor"""

    store: str | None = option(None, "The learner's MongoDB URI. TFRL_STORE works too.")
    study: str = option("default", "The learner's study.")
    env: str | None = option(
        None, "Repeat the learner's module:Id to allow importing the code that the run names."
    )
    wait: bool = option(False, "If the study's run has ended already, wait for the next one.")
    threads: Processes = option(1, "CPU threads.")


class CompareOptions(Options):
    """Comparison"""

    metric: str = option("episodes/return_last_20", "The tag of metrics.jsonl to compare.")
    statistic: Literal["mean", "iqm"] = option("mean", "Over seeds; iqm is the interquartile mean.")
    x: Literal["steps", "time"] = option("steps", "The plot's horizontal axis.")
    plot: str | None = option("compare.png", "Where to draw the curves: .png, .svg, .pdf or none.")
    label: Annotated[list[str], BeforeValidator(_varied)] = option(
        [], "A name for the runs of each path, in the order of the paths; repeatable."
    )
    csv: str | None = option(None, "Also write the table to this file, a row for each run.")
