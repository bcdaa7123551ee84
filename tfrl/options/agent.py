"""The options that agents share. An agent gives each of these its own default."""

import os
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from tfrl.core.array_spec import ArraySpec
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, suggest
from tfrl.core.limits import MAX_ENVS, MAX_REPEATS
from tfrl.options.base import (
    Fraction,
    NonNegative,
    Options,
    Positive,
    PositiveCount,
    Sizes,
    Tag,
    option,
    unmet,
)
from tfrl.system import imports

NETWORKS = ("auto", "mlp", "nature-cnn", "small-cnn", "patch-cnn", "row-cnn", "karpathy-cnn")
NATURE_CNN_MIN_SIDE = 36


def is_keras_file(network: str) -> bool:
    return network.lower().endswith(".keras")


def _network(value: Any) -> str:
    name = imports.name_of(value)
    if is_keras_file(name):
        return os.path.abspath(os.path.expanduser(name))
    if ":" in name:
        return name
    name = name.lower().replace("_", "-")
    if name not in NETWORKS:
        kinds = f"{', '.join(NETWORKS)}, module:name or a .keras file"
        raise ValueError(f"should be {kinds}.{suggest(name, NETWORKS)}")
    return name


Schedule = Literal["constant", "linear", "exponential"]
NumEnvs = Annotated[PositiveCount, Field(le=MAX_ENVS, description="Environments stepped together.")]
RolloutSteps = Annotated[PositiveCount, Field(description="Steps per environment between updates.")]
BatchSize = Annotated[PositiveCount, Field(description="Samples per gradient step.")]
LearningRate = Annotated[Positive, Field(description="The optimiser's step size.")]
Optimizer = Annotated[
    Literal["adam", "rmsprop", "soap"],
    Field(description="soap is Adam along the principal axes of each layer's inputs."),
]
OptimizerEpsilon = Annotated[Positive, Field(description="Added to the optimiser's denominator.")]
MaxGradNorm = Annotated[NonNegative, Field(description="Clip the gradient's norm; 0: do not.")]
Activation = Annotated[
    Literal["tanh", "relu", "elu", "gelu", "selu", "silu", "leaky-relu", "sigmoid", "softplus"],
    Field(description="Of the dense layers of an MLP. Convolutional networks use relu throughout."),
    Tag.NETWORK,
    Tag.SHAPELESS,
]
Initializer = Annotated[
    Literal["orthogonal", "uniform", "normal"],
    Field(description="uniform is within 1/sqrt(inputs); normal has a deviation of 0.1."),
]
GaeLambda = Annotated[Fraction, Field(description="0 trusts the critic; 1 trusts the rewards.")]
NormalizeAdvantages = Annotated[bool, Field(description="Standardise advantages in each batch.")]
EpsilonStart = Annotated[Fraction, Field(description="Share of uniformly random actions at first.")]
EpsilonEnd = Annotated[Fraction, Field(description="That share once it has finished falling.")]
EpsilonFraction = Annotated[Fraction, Field(description="The part of the run over which it falls.")]
UpdatesPerStep = Annotated[
    Positive, Field(le=MAX_REPEATS, description="Gradient steps per environment step.")
]
ReplaySize = Annotated[PositiveCount, Field(description="Transitions that replay keeps.")]
ActorEvery = Annotated[PositiveCount, Field(description="Critic updates for each of the actor's.")]
Tau = Annotated[
    Positive, Field(le=1, description="How far the target network moves at a time; 1 is a copy.")
]


class AgentOptions(Options):
    """What every agent takes. Subclass it to declare the options of a new algorithm."""

    default_hidden: ClassVar[tuple[int, ...]] = (64, 64)
    """The layers of an MLP when `hidden` is not given."""
    has_critic: ClassVar[bool] = False
    """Whether a critic, apart from the policy, must catch up after --demonstrations."""
    learns_offline: ClassVar[bool] = False
    """Whether the agent can learn from replay alone, and so from --logs."""
    is_on_policy: ClassVar[bool] = False
    """Whether it is a policy gradient on fresh rollouts, which --pick and limits need."""
    after_imitation: ClassVar[dict[str, Any]] = {}
    """With --demonstrations, these outrank the defaults and the preset."""
    search_space: ClassVar[tuple[str, ...]] = (
        "learning_rate=log:1e-4..1e-2",
        "gamma=0.95,0.98,0.99,0.995",
    )
    """What `tfrl sweep` varies, unless it is told."""

    num_envs: NumEnvs = 8
    gamma: Fraction = option(0.99, "The discount.")
    learning_rate: LearningRate = 3e-4
    learning_rate_schedule: Schedule = option(
        "constant", "By --steps, linear falls to zero, and exponential to a hundredth."
    )
    optimizer: Optimizer = "adam"
    optimizer_epsilon: OptimizerEpsilon = 1e-5
    adam_momentum: Annotated[NonNegative, Field(lt=1)] = option(0.9, "Adam's beta 1.")
    rmsprop_decay: Fraction = option(0.99, "Decay of RMSprop's mean squared gradient.")
    rmsprop_momentum: Fraction = option(0.0, "RMSprop's momentum.")
    max_grad_norm: MaxGradNorm = 0.5
    network: Annotated[str, BeforeValidator(_network)] = option(
        "auto",
        f"{', '.join(NETWORKS)}; or your Keras model, as module:name or a .keras file.",
        Tag.NETWORK,
        Tag.USER_CODE,
    )
    raw_inputs: bool = option(
        False,
        "Give your own network unscaled observations. The default for one that comes with weights.",
        Tag.NETWORK,
        Tag.SHAPELESS,
    )
    hidden: Sizes | None = option(
        None, "Dense layer sizes, such as 64,64. By default they suit the network.", Tag.NETWORK
    )
    activation: Activation = "tanh"
    layer_norm: bool = option(
        False, "Normalise each dense layer before its activation.", Tag.NETWORK, Tag.SHAPELESS
    )
    initializer: Initializer = "orthogonal"
    input_scale: Positive = option(
        1.0, "Multiplies the input. Sparse images need more than 1.", Tag.NETWORK, Tag.SHAPELESS
    )
    frame_difference: bool = option(
        False, "See only the newest frame minus the one before.", Tag.NETWORK
    )
    normalize_observations: bool = option(
        False, "Standardise Box observations (not images) with running statistics.", Tag.NETWORK
    )
    center_images: bool = option(
        False,
        "Subtract the mean image, measured from the first frames, and scale by the rest.",
        Tag.NETWORK,
    )
    normalize_rewards: bool = option(
        False, "Divide rewards by the running deviation of the discounted return."
    )
    sticky_noise: Fraction = option(
        0.0, "The part of the run in which exploration keeps its noise for several steps at a time."
    )
    clip_rewards: bool = option(False, "Learn from rewards clipped to -1 and 1.")
    end_at_reward: bool = option(False, "End the return at every reward, as at a point in Pong.")
    end_at_life_loss: bool = option(False, "End the return at a lost Atari life. The game goes on.")

    _network_files: dict[int, bytes] = PrivateAttr({})

    @property
    def has_own_network(self) -> bool:
        return self.network not in NETWORKS

    @property
    def network_files(self) -> dict[int, bytes]:
        """By group of seats: the .keras content that torsos are built from, if there is any."""
        return self._network_files

    @property
    def whole_episodes(self) -> bool:
        """Whether the agent asks for whole episodes, so that environments must be able to pause."""
        return False

    def check(self, spec: EnvSpec) -> None:
        """Refuse spaces that these options cannot learn."""
        if self.frame_difference and (
            spec.frame_stack < 2 or any(x.kind != "box" for x in spec.inputs)
        ):
            raise InputError("--frame-difference needs a --frame-stack of Box observations.")
        if spec.picked and not self.is_on_policy:
            raise InputError("--pick needs ppo, a2c or reinforce. Use one of those, or --list.")
        if self.has_own_network and any(x.rows for x in spec.inputs):
            raise InputError("A list has its own network, so it takes no --network of yours.")
        images = [leaf for leaf in spec.observations if self.convolutions_for(leaf)]
        if self.network in NETWORKS[2:] and not images:
            raise InputError(
                f"--network {self.network} needs images, and this environment has "
                f"{spec.summary()}. Use --network mlp."
            )
        for leaf in images:
            if leaf.image_axes == "?":
                raise leaf.unclear_channels()
            if self.network == "nature-cnn" and min(leaf.sides) < NATURE_CNN_MIN_SIDE:
                raise InputError(
                    f"--network nature-cnn needs {NATURE_CNN_MIN_SIDE} pixels a side or more, "
                    f"not {leaf.shape}. Use --network small-cnn."
                )

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        """The options that can have no effect here, each with what it needs."""
        is_adam, has_images = (
            self.optimizer != "rmsprop",
            any(map(self.convolutions_for, spec.inputs)),
        )
        has_box = any(leaf.kind == "box" for leaf in spec.actions)
        needs = {
            "--optimizer adam or soap": (is_adam, "adam_momentum"),
            "--optimizer rmsprop": (not is_adam, "rmsprop_decay", "rmsprop_momentum"),
            "a network without convolutions": (not has_images, "activation"),
            "a network of your own": (self.has_own_network, "raw_inputs"),
            "continuous actions": (has_box, "initial_log_std", "squash", "action_scale"),
            "discrete actions": (spec.choices, "log_barrier"),
            "images": (has_images or any(x.is_pixels for x in spec.inputs), "center_images"),
            "Box observations that are no images": (
                any(x.kind == "box" and not x.is_pixels for x in spec.inputs),
                "normalize_observations",
            ),
        } | self.needs()
        return unmet(needs)

    def needs(self) -> dict[str, Any]:
        """For `idle`: under each need, whether it is met, and then the options that have it."""
        return {}

    def memory_needed(self, spec: EnvSpec) -> tuple[int, str]:
        """Bytes of experience held at once, and the flags that reduce them."""
        steps = getattr(self, "rollout_steps", None) or 1
        # The collector's list, the stacked rollout and TensorFlow's copy exist together.
        size = 3 * self.num_envs * steps * (spec.observation_bytes + 32)
        return size, "--rollout-steps or --num-envs"

    def convolutions_for(self, leaf: ArraySpec) -> str | None:
        """Which built-in convolutional network, if any, reads this leaf."""
        if self.network == "auto" and leaf.is_pixels:
            is_large = leaf.image_axes != "?" and min(leaf.sides) >= NATURE_CNN_MIN_SIDE
            return "nature-cnn" if is_large else "small-cnn"
        return self.network if leaf.image_axes and self.network in NETWORKS[2:] else None

    def is_dense(self, spec: EnvSpec) -> bool:
        """Whether the network is known to hold nothing but dense layers."""
        return not self.has_own_network and not any(map(self.convolutions_for, spec.observations))

    def products_per_batch(self, spec: EnvSpec) -> int:
        """Roughly how many multiplications a batch costs on its way through the dense layers."""
        inputs = sum(leaf.size for leaf in spec.inputs)
        widths = (inputs, *(self.hidden or self.default_hidden))
        batch = getattr(self, "batch_size", None) or self.num_envs
        return batch * sum(a * b for a, b in pairwise(widths))
