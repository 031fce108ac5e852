"""The lightest bracket that is stiff enough, with a margin for the model's error, by Optuna."""

import bracket
import optuna
import pandas as pd

import diagcfm

MOST_SAG = 0.5


def lightest(model: diagcfm.Model) -> pd.DataFrame:
    f = model.forward_map({"load": 600})

    def cost(trial: optuna.Trial) -> float:
        x = [trial.suggest_float(name, *ends) for name, ends in zip(f.inputs, f.bounds, strict=True)]
        (mass, sag, _), (_, sag_error, _) = f(x), f.std(x)
        return mass * max((sag + 3 * sag_error) / MOST_SAG, 1) ** 4

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(cost, n_trials=120)
    return f.designs(study.best_params)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    design = lightest(bracket.fit())
    print(design.join(bracket.simulate(design)))
