"""The public building blocks of a new algorithm. examples/custom_algorithm.py uses them.

An algorithm is a class that satisfies `Agent`, with an `Options` attribute that subclasses
`AgentOptions`. Importing this module imports TensorFlow.
"""

from tfrl.agents.protocol import Agent
from tfrl.agents.returns import generalized_advantages, rewards_to_go
from tfrl.config.agent import AgentOptions
from tfrl.config.options import option
from tfrl.core import EnvSpec
from tfrl.experience.replay import Replay
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.compiling import Compiler
from tfrl.networks.optimizer import Optimizer
from tfrl.networks.policy import PolicyModel

__all__ = [
    "ActorCritic",
    "Agent",
    "AgentOptions",
    "Compiler",
    "EnvSpec",
    "Optimizer",
    "PolicyModel",
    "Replay",
    "Request",
    "Rollout",
    "generalized_advantages",
    "option",
    "rewards_to_go",
]
