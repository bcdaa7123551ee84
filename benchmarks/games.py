"""How well do self-play and teams learn, with no flag but a budget? Needs: pip install mpe2"""

import itertools
from pathlib import Path

import numpy as np
import pyspiel
from harness import (
    TFRL,
    header,
    keep_option,
    main,
    names_option,
    on_each_core,
    option,
    points_of,
    row,
    run_measured,
    seeds_option,
    tfrl,
    workspace,
)

import tfrl as library

SPREAD = "pettingzoo/mpe/simple_spread-v4"
# Name: the environment, and its minutes.
GAMES = {
    "tic-tac-toe": ("openspiel/tic_tac_toe", 0.75),
    "kuhn": ("openspiel/kuhn_poker", 1.75),
    "leduc": ("openspiel/leduc_poker", 4.75),
    "connect-four": ("openspiel/connect_four", 9.75),
    "spread": (SPREAD, 9.75),
    "tag": ("pettingzoo/mpe/simple_tag-v4", 3),
    "soccer": ("openspiel/markov_soccer", 1),
}


def lines_lost(run):
    """Of every line of play that an opponent could choose, from both seats."""
    lost = 0
    for seat in (0, 1):
        policy = library.load(run, seat=f"player_{seat}")
        waiting = [pyspiel.load_game("tic_tac_toe").new_initial_state()]
        while waiting:
            state = waiting.pop()
            if state.current_player() == seat:
                move = policy.act([state.observation_tensor()], mask=[state.legal_actions_mask()])
                waiting.append(state.child(move.item()))
            else:
                waiting += map(state.child, state.legal_actions())
                lost += state.returns()[seat] < 0
    return lost


def greedy(observation):
    """In simple_spread, head for the nearest landmark, and brake in time."""
    landmarks = observation[4:10].reshape(3, 2)
    pull = landmarks[np.linalg.norm(landmarks, axis=1).argmin()] - 0.3 * observation[:2]
    axis = int(np.abs(pull).argmax())
    return 0 if abs(pull[axis]) < 0.03 else 1 + 2 * axis + int(pull[axis] > 0)


def score(name, run):
    fresh = ["--seed", 1000, "--episodes", 200]
    if name == "tic-tac-toe":
        return lines_lost(run)
    if name == "connect-four":
        return tfrl("eval", run, "--against", "mcts:100", *fresh)["score"]
    if name == "soccer":
        return tfrl("eval", run, "--against", "random", *fresh)["score"]
    if name == "tag":
        played = {x: tfrl("eval", x, "--env", GAMES[name][0], *fresh) for x in (run, "random")}
        for policy, result in played.items():
            predators, prey = np.reshape(result["returns"], (-1, 2)).mean(axis=0)
            print(f"{Path(policy).name}: {predators:.1f} as predators, {prey:.1f} as prey.")
        return played[run]["mean_return"]
    if name == "spread":
        return tfrl("eval", run, *fresh)["mean_return"]
    return tfrl("eval", run, "--exploitability")["exploitability"]


def show_spread(runs, folder):
    """The curves beside a random team and a greedy one, and the three side by side in a video."""
    import av
    from matplotlib.figure import Figure
    from PIL import Image, ImageDraw

    figure, films = Figure(figsize=(5, 3), layout="constrained"), []
    axes = figure.subplots()
    for run in runs:
        points = [
            (x["seconds"] / 60, x["eval/return_mean"])
            for x in points_of(run)
            if "eval/return_mean" in x
        ]
        axes.plot(*zip(*points, strict=True), color="C0")
    for name, team in {"random": "random", "greedy": greedy, "tfrl": runs[0]}.items():
        mean = library.evaluate(team, env=SPREAD, episodes=200, seed=1000).mean_return
        if name != "tfrl":
            print(f"A {name} team scores {mean:.1f}.")
            axes.axhline(mean, color="grey", linestyle=":")
            axes.annotate(
                name, (1, mean), xycoords=("axes fraction", "data"), ha="right", va="bottom"
            )
        with workspace() as scratch:
            library.evaluate(team, env=SPREAD, episodes=3, seed=1000, video=scratch / "a.mp4")
            with av.open(scratch / "a.mp4") as video:
                films.append([x.to_image().resize((200, 200)) for x in video.decode()])
        for frame in films[-1]:
            ImageDraw.Draw(frame).text((6, 4), name, "black")
    axes.set(xlabel="minutes on one core", ylabel="return in evaluation")
    figure.savefig(folder / "spread.png", dpi=100)
    frames = [Image.fromarray(np.hstack(x)).quantize(16) for x in zip(*films, strict=True)]
    frames[0].save(
        folder / "spread.gif", save_all=True, append_images=frames[1:], duration=100, loop=0
    )


@names_option("games", GAMES)
@seeds_option(1, 2, 3)
@option("--minutes", type=float, help="In place of each game's own.")
@option("--media", type=Path, default=Path(), help="Where simple_spread's plot and video go.")
@keep_option
def scores(args):
    """What does one core reach in each game's minutes? Start-up comes on top of those.

    Tic-tac-toe counts the lines of play that beat it. Poker has its exploitability. Connect Four
    has its share of points in 200 games against mcts:100, and soccer that against a random player.
    simple_spread has its mean return, and simple_tag that of each side against a random one.
    """

    def measured(name, seed):
        (env, minutes), run = GAMES[name], folder / f"{name}-{seed}"
        if not run.exists():
            tfrl(
                "train", env, "--minutes", args.minutes or minutes, "--seed", seed, "--run-dir", run
            )
        return score(name, run), points_of(run)[-1]["step"]

    with workspace(args.keep) as folder:
        results = on_each_core(measured, list(itertools.product(args.games, args.seeds)))
        header("Game", "Each seed", "Moves")
        for name in args.games:
            values, moves = zip(*(results[name, seed] for seed in args.seeds), strict=True)
            row(name, ", ".join(f"{x:.3g}" for x in values), f"{np.mean(moves):,.0f}")
        if "spread" in args.games:
            show_spread([folder / f"spread-{seed}" for seed in args.seeds], args.media)


def crowds(args):
    """What do ten times as many agents cost, for as many moves?"""
    header("Agents", "CPU seconds", "Peak MB")
    for agents in (3, 30):
        with workspace() as run:
            options = ["--env-arg", f"N={agents}", "--steps", 20_000, "--eval-every", 0]
            options += ["--game", "team"]  # So many agents hide that in random play.
            row(agents, *run_measured([*TFRL, "train", SPREAD, *options, "--run-dir", run]))


if __name__ == "__main__":
    main(__doc__, scores, crowds)
