"""Twin delayed DDPG, written with the public `tfrl.algorithm` alone."""
