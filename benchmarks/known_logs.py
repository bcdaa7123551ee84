"""Seeded logs of made-up tasks, in which the true score of any policy is known."""

import numpy as np

ACTIONS = 3


class Table:
    """A random decision process with a few states. Its rewards have a long tail."""

    def __init__(self, rng, episodes, states=8, steps=5):
        self.episodes, self.states, self.steps = episodes, states, steps
        self.moves = rng.dirichlet(np.full(states, 0.3), (states, ACTIONS))
        self.means = rng.random((states, ACTIONS)) ** 2
        self.habits = rng.dirichlet(np.full(ACTIONS, 4), states)

    def start(self, rng, count):
        return rng.integers(self.states, size=(count, 1))

    def chances(self, seen):
        return self.habits[seen[:, 0]]

    def step(self, rng, seen, actions):
        after = _draw(rng, self.moves[seen[:, 0], actions])[:, None]
        return after, self.paid(rng, self.means[seen[:, 0], actions])

    def paid(self, rng, means):
        return rng.exponential(means)

    def rule(self, rng, skill):
        """It takes the best-paid action in this share of the states, and else any."""
        others = rng.integers(ACTIONS, size=self.states)
        choices = np.where(rng.random(self.states) < skill, self.means.argmax(axis=1), others)
        return lambda seen: choices[np.asarray(seen, int)[..., 0]]

    def truth(self, act):
        states, values = np.arange(self.states), np.zeros(self.states)
        choices = act(states[:, None])
        for _ in range(self.steps):
            values = self.means[states, choices] + self.moves[states, choices] @ values
        return values.mean()


class Sales(Table):
    """One decision, which sells for 50 up to twice in a hundred times."""

    def paid(self, rng, means):
        return 50.0 * (rng.random(len(means)) < means / 50)


class Noise(Table):
    def __init__(self, rng, episodes):
        super().__init__(rng, episodes, states=30, steps=2)
        self.means *= 0

    def paid(self, rng, means):
        return rng.normal(size=len(means))


class Drift:
    """A point in the plane, which each action pushes its own way. Being far out costs."""

    steps = 3

    def __init__(self, rng, episodes):
        self.episodes, self.pushes = episodes, rng.normal(size=(ACTIONS, 2))

    def start(self, rng, count):
        return rng.normal(size=(count, 2))

    def chances(self, seen):
        odds = np.exp(-0.5 * np.tanh(seen @ self.pushes.T))
        return odds / odds.sum(axis=1, keepdims=True)

    def step(self, rng, seen, actions):
        after = 0.9 * seen + self.pushes[actions] + 0.3 * rng.normal(size=seen.shape)
        return after, -np.square(after).sum(axis=1)

    def rule(self, rng, skill):
        weights = (1 - skill) * rng.normal(size=(2, ACTIONS)) - skill * self.pushes.T
        return lambda seen: (seen @ weights).argmax(axis=-1)

    def truth(self, act):
        rng, total = np.random.default_rng(0), 0
        seen = self.start(rng, 40_000)
        for _ in range(self.steps):
            seen, paid = self.step(rng, seen, act(seen))
            total += paid.mean()
        return total


FAMILIES = {
    "thin": lambda rng: Table(rng, int(rng.integers(40, 300))),
    "rare-reward": lambda rng: Sales(rng, int(rng.integers(500, 5000)), states=3, steps=1),
    "plentiful": lambda rng: Table(rng, 8000),
    "pure-noise": lambda rng: Noise(rng, 2000),
    "continuous-state": lambda rng: Drift(rng, 6000),
}


def write_log(path, family, seed):
    """Odd seeds log their probabilities. Returns the task, and ten rules of rising skill."""
    rng = np.random.default_rng([seed, len(family)])
    task, rows = FAMILIES[family](rng), []
    seen, episodes = task.start(rng, task.episodes), np.arange(task.episodes)
    for step in range(task.steps):
        actions = _draw(rng, chances := task.chances(seen))
        after, paid = task.step(rng, seen, actions)
        ended = np.full(len(paid), step + 1 == task.steps)
        rows.append(
            np.column_stack([episodes, seen, actions, paid, ended, chances[episodes, actions]])
        )
        seen = after
    names = [f"observation_{n}" for n in range(seen.shape[1])]
    last = "probability" if seed % 2 else "note"
    header = ",".join(["episode", *names, "action", "reward", "terminated", last])
    np.savetxt(path, np.concatenate(rows), "%.6g", ",", header=header, comments="")
    return task, [task.rule(rng, skill) for skill in np.linspace(0, 1, 10)]


def _draw(rng, chances):
    return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)
