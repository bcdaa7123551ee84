"""The public building blocks of a new algorithm. docs/new-algorithm.md shows how they fit.

An algorithm is a class that satisfies `Agent`, with an `Options` attribute that subclasses
`AgentOptions`. Importing this module imports TensorFlow.
"""

from tfrl.agents import losses
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.protocol import Agent
from tfrl.agents.replay_options import ReplayOptions
from tfrl.agents.returns import generalized_advantages, rewards_to_go
from tfrl.agents.schedules import scheduled
from tfrl.agents.shaping import Shaping
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import repeat
from tfrl.config.agent import AgentOptions
from tfrl.config.options import option
from tfrl.core import EnvSpec
from tfrl.experience.replay import Replay, Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.critics import Critics
from tfrl.networks.heads import GaussianHead, standard_normal
from tfrl.networks.optimizer import Optimizer, move_towards
from tfrl.networks.policy import PolicyModel
from tfrl.networks.torso import Torso, dense

__all__ = [
    "ActorCritic", "Agent", "AgentOptions", "Compiler", "Critics", "EnvSpec", "GaussianHead",
    "Optimizer", "PolicyModel", "Replay", "ReplayLearner", "ReplayOptions", "Request", "Rollout",
    "Shaping", "Torso", "Transitions", "dense", "generalized_advantages", "losses", "move_towards",
    "option", "repeat", "rewards_to_go", "scheduled", "standard_normal",
]  # fmt: skip
