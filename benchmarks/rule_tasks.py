"""Simulators of everyday work, each with the short rule that an engineer would write for it."""

from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces


def readings(*shape):
    return spaces.Box(-np.inf, np.inf, shape)


class Dispatch(gymnasium.Env):
    """A machine picks its next job, and pays for weighted lateness. Jobs beyond `slots` are unseen.

    A job's row has a 1, its duration, the time left until it is due, and its weight.
    """

    def __init__(self, slots=20, backlog=6, reverse=False, as_sequence=False):
        self.slots, self.backlog, self.as_sequence = slots, backlog, as_sequence
        self.direction = -1 if reverse else 1
        sequence = spaces.Sequence(readings(4), stack=True)
        self.observation_space = sequence if as_sequence else readings(slots, 4)
        self.action_space = spaces.Discrete(slots)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draw, count = self.np_random, self.backlog + 30
        arrivals = np.append(np.zeros(self.backlog), draw.exponential(5.5, 30).cumsum())
        durations, weights = draw.uniform(1, 10, count), draw.uniform(1, 5, count)
        deadlines = arrivals + durations + draw.uniform(0, 40, count)
        self.jobs = np.column_stack([np.ones(count), durations, deadlines, weights])
        self.arrivals, self.clock = arrivals, 0.0
        return self._queue(), {}

    def step(self, row):
        _, duration, deadline, weight = self.jobs[self.queue[row]]
        self.arrivals[self.queue[row]] = np.inf
        self.clock += duration
        reward, is_done = weight * min(0, deadline - self.clock), np.isinf(self.arrivals).all()
        if not is_done:
            self.clock = max(self.clock, self.arrivals.min())
        return self._queue(), reward, bool(is_done), False, {}

    def _queue(self):
        self.queue = np.flatnonzero(self.arrivals <= self.clock)[: self.slots][:: self.direction]
        rows = np.zeros((len(self.queue) if self.as_sequence else self.slots, 4), np.float32)
        rows[: len(self.queue)] = self.jobs[self.queue] - (0, 0, self.clock, 0)
        return rows


def atc(rows):
    """Apparent tardiness cost (Vepsalainen and Morton, 1987)."""
    _, durations, left, weights = rows[rows.any(axis=1)].T
    urgency = np.exp(-(left - durations).clip(0) / (2 * durations.mean()))
    return int((urgency * weights / durations).argmax())


class Stock(gymnasium.Env):
    """A quarter of ordering cases of five, which take two days. Lost sales are only measured."""

    observation_space, action_space = spaces.Box(0, np.inf, (10,)), spaces.Discrete(13)
    WEEK = np.array([4, 4, 5, 6, 9, 13, 8])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pipeline, self.day, self.sold, self.asked = [25, 0, 0], 0, 0, 0
        return self._seen(), {}

    def step(self, cases):
        shelf, demand = sum(self.pipeline[:2]), self.np_random.poisson(self.WEEK[self.day % 7])
        sold = min(shelf, demand)
        self.pipeline = [shelf - sold, self.pipeline[2], 5 * int(cases)]
        self.day, self.sold, self.asked = self.day + 1, self.sold + sold, self.asked + demand
        info = {"unmet": (self.asked - self.sold) / max(1, self.asked)}
        return self._seen(), -0.1 * (shelf - sold) - 4 * (cases > 0), False, self.day == 91, info

    def _seen(self):
        return np.float32([*self.pipeline, *(np.arange(7) == self.day % 7)])


def reorder(seen):
    """When stock and orders will not last three days, order 25 more than those need."""
    lack = np.roll(Stock.WEEK, -seen[3:].argmax())[:3].sum() + 1 - seen[:3].sum()
    return min(12, round(float(lack + 25) / 5)) if lack > 0 else 0


@cache
def two_years():
    """A made-up hourly record of the outdoor temperature and the price of power."""
    rng, hours = np.random.default_rng(7), np.arange(24 * 731)
    weather, market = np.zeros((2, len(hours)))
    for series, memory, deviation in ((weather, 0.98, 3), (market, 0.95, 0.25)):
        shocks = rng.normal(0, deviation * (1 - memory**2) ** 0.5, len(hours))
        for hour in hours:
            series[hour] = memory * series[hour - 1] + shocks[hour]
    season, clock = np.cos(hours / 8760 * 2 * np.pi), hours % 24
    night = np.cos((clock - 3) / 24 * 2 * np.pi)
    rush = 0.1 * np.exp(-((clock - 8) ** 2) / 4) + 0.18 * np.exp(-((clock - 18) ** 2) / 6)
    return 8 - 7 * season - 3 * night + weather, (0.12 + 0.03 * season + rush) * np.exp(market)


class House(gymnasium.Env):
    """A week of heating in one year of that record. Each degree under 20 by day costs 1 an hour."""

    observation_space, action_space = readings(7), spaces.Box(0, 1, (1,))

    def __init__(self, year=0):
        self.first_day, (self.outside, self.price) = 365 * year, two_years()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = 24 * int(self.np_random.integers(self.first_day, self.first_day + 359))
        self.last_hour, self.inside = self.hour + 168, 20.0
        return self._seen(), {}

    def step(self, action):
        heat = float(action[0])
        self.inside += 1.6 * heat + 0.035 * (self.outside[self.hour] - self.inside)
        cost, self.hour = 4 * heat * self.price[self.hour], self.hour + 1
        cost += max(0, 20 - self.inside) * (7 <= self.hour % 24 <= 22)
        return self._seen(), -cost, False, self.hour == self.last_hour, {}

    def _seen(self):
        price, *coming = self.price[self.hour : self.hour + 13].tolist()
        forecasts, turn = (sum(coming[:4]) / 4, sum(coming) / 12), self.hour / 24 * 2 * np.pi
        temperatures = self.inside, self.outside[self.hour]
        return np.float32([*temperatures, price, *forecasts, np.sin(turn), np.cos(turn)])


def preheater(seen):
    """A thermostat with a night setting, which adds two degrees before prices rise."""
    inside, outside, price, soon, _, sine, cosine = seen
    hour = round(float(np.arctan2(sine, cosine)) / np.pi * 12) % 24
    wanted = 17 + 3 * (3 <= hour <= 21) + 2 * (soon > 1.15 * price)
    return np.float32([(wanted - inside + 0.035 * (inside - outside)) / 1.6]).clip(0, 1)


class Depot(gymnasium.Env):
    """Three goods, with orders of up to 5,000 where a few dozen would do."""

    observation_space, action_space = spaces.Box(0, np.inf, (9,)), spaces.Box(0, 5000, (3,))
    DEMAND = np.array([4, 10, 25])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pipeline, self.day = np.tile(self.DEMAND, 3).astype(np.float32), 0
        return self.pipeline, {}

    def step(self, order):
        spare = self.pipeline[:3] + self.pipeline[3:6] - self.np_random.poisson(self.DEMAND)
        self.pipeline = np.concatenate([spare.clip(0), self.pipeline[6:], order], dtype=np.float32)
        self.day += 1
        return self.pipeline, -np.maximum(0.2 * spare, -spare).sum(), False, self.day == 40, {}


def base_stock(seen):
    """Top up to three days' demand and half its deviation."""
    need = 3 * Depot.DEMAND
    return np.float32(need + need**0.5 / 2 - seen.reshape(3, 3).sum(axis=0)).clip(0)


class Couriers(gymnasium.Env):
    """Each order goes to one of five couriers, or is refused. It earns its fee less the wait.

    A courier's row has a 1, the time until they are free, and the ride from there to the order.
    """

    observation_space = spaces.Dict({"couriers": readings(5, 3), "order": readings(2)})
    action_space = spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places, self.busy, self.left = self.np_random.random((5, 2)), np.zeros(5), 60
        return self._next_order(), {}

    def step(self, courier):
        reward, self.left = 0.0, self.left - 1
        if courier < 5:
            wait = self.busy[courier] + self.rides[courier]
            self.places[courier], self.busy[courier] = self.goal, wait + self.trip
            reward = self.fee - wait
        return self._next_order(), reward, self.left == 0, False, {}

    def _next_order(self):
        self.busy = (self.busy - self.np_random.exponential(0.15)).clip(0)
        (start, self.goal), self.fee = self.np_random.random((2, 2)), self.np_random.uniform(0.5, 3)
        self.trip = np.abs(self.goal - start).sum()
        self.rides = np.abs(self.places - start).sum(axis=1)
        rows = np.column_stack([np.ones(5), self.busy, self.rides])
        return {"couriers": np.float32(rows), "order": np.float32([self.trip, self.fee])}


def soonest(seen):
    """The courier who comes first, if the order then earns a margin."""
    waits = seen["couriers"][:, 1:].sum(axis=1)
    return int(waits.argmin()) if seen["order"][1] - waits.min() > 0.9 else 5


class Servers(gymnasium.Env):
    """How many servers to rent for an hour, up to 100,000. Starting one costs half an hour."""

    observation_space, action_space = readings(4), spaces.Box(0, 100_000, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour, self.trend, self.rented, self.asked, self.dropped = 0, 0.0, 40.0, 0.0, 0.0
        return self._seen(40), {}

    def step(self, action):
        before, self.rented, self.hour = self.rented, float(action[0]), self.hour + 1
        self.trend = 0.9 * self.trend + self.np_random.normal(0, 0.08)
        load = (40 + 25 * np.sin(self.hour / 12 * np.pi)) * np.exp(self.trend)
        self.asked, self.dropped = self.asked + load, self.dropped + max(0, load - self.rented)
        cost = self.rented + 0.5 * max(0, self.rented - before)
        return self._seen(load), -cost, False, self.hour == 72, {"lost": self.dropped / self.asked}

    def _seen(self, load):
        turn = self.hour / 12 * np.pi
        return np.float32([load, self.rented, np.sin(turn), np.cos(turn)])


def headroom(seen):
    """The last hour's load and a fifth more, which just keeps the losses under 1%."""
    return np.float32([1.2 * seen[0]])
