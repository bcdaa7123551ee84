"""Tune with Optuna (pip install optuna), and prune trials that fall behind."""

import optuna

import tfrl


def objective(trial):
    rate = trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True)
    options = {"learning_rate": rate, "steps": 6000, "eval_every": 2000, "media": False}
    with tfrl.Training("ppo", "CartPole-v1", **options) as training:
        for progress in training:
            if progress.eval_return is not None:
                trial.report(progress.eval_return, progress.steps)
                if trial.should_prune():
                    raise optuna.TrialPruned
    return training.progress.eval_return


pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
study = optuna.create_study(direction="maximize", pruner=pruner)
study.optimize(objective, n_trials=3)
print(study.best_params)
