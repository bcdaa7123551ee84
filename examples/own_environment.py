"""Pass your own classes in place of names. Run it from this folder."""

from maze import Hurry, Maze, Offset

import tfrl

run = tfrl.train("ppo", Maze, wrapper=[Hurry], network=Offset, max_episode_steps=30, steps=4096)
run = tfrl.resume(run, steps=8192)
policy = tfrl.load(tfrl.export(run, "exports/maze"))
print(policy.act({"agent": [[0, 0]], "goal": [[0, 3]]}))
