"""Do the five ported programs still beat Pong's built-in opponent?"""

import itertools
import shlex
from contextlib import ExitStack

from distributed import store_with_actors
from harness import header, keep_option, main, names_option, row, seeds_option, tfrl, workspace

ENV = "PongNoFrameskip-v4"
PROGRAMS = {
    "mongodb": "reinforce --preset karpathy-mlp",
    "convolutional": "reinforce --preset karpathy-cnn",
    "dqn": "dqn --preset dqn-pong",
    "ray": "ppo --preset ppo-pong-pixels --workers 2 --num-envs 8 --rollout-steps 64 --stop-at 18",
    "a2c": "a2c --preset a2c-pong",
}


@names_option("programs", PROGRAMS)
@seeds_option(1)
@keep_option
def pong(args):
    """What does each score in training, and in 20 greedy games? It fails if one does not win.

    mongodb needs mongod on the PATH. To keep Ray off the network, run this under
    unshare -rn sh -c 'ip link set lo up && exec "$@"' sh
    """
    header("Program", "Seed", "Steps", "Last 20 games", "Greedy", "Seconds")
    lost = []
    with workspace(args.keep) as folder:
        for name, seed in itertools.product(args.programs, args.seeds):
            run, (agent, *options) = folder / f"{name}-{seed}", shlex.split(PROGRAMS[name])
            with ExitStack() as stack:
                if name == "mongodb":
                    options += ["--store", stack.enter_context(store_with_actors(2))[0]]
                options += ["--seed", seed, "--threads", 1, "--extend", 1, "--run-dir", run]
                end = tfrl("train", agent, ENV, *options)
            greedy = tfrl("eval", run, "--episodes", 20, "--seed", 1_000_000 + seed)["mean_return"]
            lost += [name] * (greedy <= 0)
            scores = f"{end['mean_return']:.1f}", f"{greedy:.1f}"
            row(name, seed, f"{end['steps']:,}", *scores, f"{end['seconds']:.0f}")
    return lost


if __name__ == "__main__":
    main(__doc__, pong)
