"""The options of the commands other than `train`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tfrl.config.options import Count, NonNegative, Options, Positive, PositiveCount, option
from tfrl.config.run import EnvArgs, Wrappers


def _listed(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Numbers = Annotated[tuple[Count, ...], BeforeValidator(_listed)]


class SeveralSeeds(Options):
    """Several runs"""

    seeds: Numbers = option((), "Train once for each, such as 1,2,3, in RUN_DIR/seed-N.")


class EpisodeOptions(Options):
    """Episodes"""

    env: str | None = option(None, "By default, the one that the policy was trained on.")
    env_arg: EnvArgs = {}
    wrapper: Wrappers = []
    max_episode_steps: PositiveCount | None = option(None, "A time limit for these episodes.")
    episodes: PositiveCount = option(10, "How many to play.")
    seed: Count | None = option(None, "Without it, one is drawn and reported.")
    sample: bool = option(False, "Sample actions, in place of the greedy ones.")
    games: PositiveCount | None = option(
        None, "Episodes played at once, as one batch. By default 10, or 1 when watching."
    )
    video: str | None = option(None, "Record to this .mp4 or .gif file.")
    render: bool = option(False, "Watch in a window.")


class ConnectionOptions(Options):
    """Server"""

    server: str = option("127.0.0.1:8500", "HOST:PORT of TF-Serving or `tfrl serve`.")
    model: str = option("pong", "The model's name.")
    version: Count | None = option(None, "Pin a version. By default, follow the newest.")
    timeout: Positive = option(5.0, "Seconds allowed for one request.")
    wait: NonNegative = option(20.0, "Seconds to keep trying, at the start and through a restart.")
    tls: bool = option(False, "Connect with TLS.")
    tls_ca: str | None = option(None, "A PEM certificate to trust. Implies --tls.")


class ServeOptions(Options):
    """Server"""

    host: str = option("127.0.0.1", "There is no authentication, so think before you widen this.")
    port: Annotated[Count, Field(le=65535)] = option(8500, "0 picks a free one.")
    keep_versions: PositiveCount = option(2, "How many of each model's newest versions to serve.")
    pin: Numbers = option((), "Serve only these versions, such as 3,4.")
    wait: bool = option(False, "Start even if the folder has no model yet.")
    max_requests: PositiveCount = option(64, "Past this many at once, answer RESOURCE_EXHAUSTED.")
    tensor_content: bool = option(False, "Answer with raw bytes, in place of typed fields.")
    threads: Annotated[PositiveCount, Field(le=1024)] = option(1, "CPU threads for one request.")
    tls_cert: str | None = option(None, "A PEM certificate chain; turns on TLS.")
    tls_key: str | None = option(None, "Its PEM private key.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("TLS needs both --tls-cert and --tls-key.")
        return self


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
    threads: Annotated[PositiveCount, Field(le=1024)] = option(1, "CPU threads.")


class CompareOptions(Options):
    """Comparison"""

    metric: str = option("episodes/return_last_20", "The tag of metrics.jsonl to compare.")
    statistic: Literal["mean", "iqm"] = option("mean", "Over seeds; iqm is the interquartile mean.")
    x: Literal["steps", "time"] = option("steps", "The plot's horizontal axis.")
    plot: str | None = option("compare.png", "Where to draw the curves: .png, .svg, .pdf or none.")
