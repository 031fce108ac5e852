"""The figures that the paper prints: means over five seeds."""

__all__ = [
    "ACCURACY",
    "AUC",
    "CORRELATION",
    "ORDERING",
    "REJECTION",
    "SCORES",
    "SELECT_BEST",
    "SOLVER_RANGES",
    "SURROGATES",
]

# Tables 1 to 5 and 10: forward error, round trip and diversity.
ACCURACY: dict[str, dict[str, tuple[float, ...]]] = {
    "dtlz2-12": {
        "diag-cfm": (1.69e-3, 9.10e-4, 7.30e-2),
        "cfm": (2.87e-2, 3.20e-2, 6.25e-2),
        "inn": (2.01e-2, 3.76e-2, 7.52e-2),
    },
    "dtlz2-24": {
        "diag-cfm": (3.62e-3, 1.44e-3, 4.03e-2),
        "cfm": (3.28e-2, 3.39e-2, 3.68e-2),
        "inn": (4.58e-3, 7.96e-2, 4.73e-2),
    },
    "dtlz2-50": {
        "diag-cfm": (6.83e-3, 2.62e-3, 1.91e-2),
        "cfm": (3.36e-2, 3.58e-2, 1.98e-2),
        "inn": (2.10e-3, 9.39e-2, 2.47e-2),
    },
    "dtlz2-100": {
        "diag-cfm": (9.58e-3, 5.26e-3, 1.05e-2),
        "cfm": (4.17e-2, 4.52e-2, 1.12e-2),
        "inn": (1.22e-3, 9.55e-2, 1.21e-2),
    },
    "thin-film": {"diag-cfm": (1.104e-2, 2.247e-2), "cfm": (1.905e-2, 2.902e-2), "inn": (2.384e-2, 3.114e-2)},
    "fashion-mnist": {"diag-cfm": (7.20e-4, 9.15e-3), "cfm": (2.56e-2, 1.35e-2), "inn": (1.77e-3, 2.73e-2)},
    "unifoil": {
        "diag-cfm": (1.43e-3, 1.68e-3, 1.71e-3),
        "cfm": (9.66e-3, 1.10e-2, 5.35e-3),
        "inn": (4.13e-3, 3.82e-3, 1.44e-2),
    },
    "gas-turbine": {
        "diag-cfm": (1.39e-3, 1.27e-3, 2.95e-2),
        "cfm": (1.70e-2, 1.85e-2, 3.22e-2),
        "inn": (9.09e-3, 1.62e-2, 5.27e-2),
    },
}

# Table 6: the gas turbine's round trip under four orderings.
ORDERING = {"diag-cfm": (1.38e-3, 1.31e-3, 1.31e-3, 1.38e-3), "cfm": (1.93e-2, 2.68e-2, 4.66e-3, 3.02e-2)}

# Table 8: the round trip without noise and with 20%; then the least and greatest under nine surrogates.
SURROGATES: dict[str, dict[str, tuple[float, ...]]] = {
    "unifoil": {
        "diag-cfm": (1.68e-3, 3.19e-3, 1.67e-3, 1.84e-3),
        "cfm": (1.10e-2, 1.25e-2, 1.09e-2, 1.10e-2),
        "inn": (3.79e-3, 5.30e-3, 3.11e-3, 6.35e-3),
    },
    "gas-turbine": {"diag-cfm": (1.35e-3, 2.75e-3), "cfm": (1.86e-2, 2.00e-2), "inn": (1.63e-2, 1.77e-2)},
}

# Table 9: the gas turbine's least and greatest figure under nine solvers.
SOLVER_RANGES = {
    ("diag-cfm", "forward_error"): (1.55e-3, 1.68e-3),
    ("cfm", "forward_error"): (1.54e-2, 2.05e-2),
    ("diag-cfm", "round_trip"): (1.31e-3, 1.42e-3),
    ("cfm", "round_trip"): (1.68e-2, 2.49e-2),
    ("auc", "zero_deviation"): (0.7716, 0.7742),
    ("auc", "self_consistency"): (0.6899, 0.7008),
    ("auc", "ensemble_variance"): (0.6091, 0.6171),
    ("auc", "flow_matching_loss"): (0.6706, 0.6739),
}

# The order of the figures below. Each tuple stops where the paper does.
SCORES = ("zero_deviation", "self_consistency", "ensemble_variance", "flow_matching_loss", "oracle")

# Table 11.
CORRELATION = {
    "dtlz2-12": (0.45, 0.37, 0.17, 0.15),
    "dtlz2-24": (0.20, 0.25, 0.30, 0.07),
    "dtlz2-50": (0.38, 0.42, 0.10, 0.06),
    "dtlz2-100": (0.20, 0.32, 0.02, 0.01),
    "unifoil": (0.21, 0.13, 0.14, -0.04),
    "gas-turbine": (0.60, 0.58, 0.07, 0.08),
}
SELECT_BEST = {
    "dtlz2-12": (0.13, 0.15, -0.04, -0.02, 0.84),
    "dtlz2-24": (0.07, 0.05, 0.03, -0.02, 0.82),
    "dtlz2-50": (0.16, 0.16, -0.03, -0.03, 0.83),
    "dtlz2-100": (0.28, 0.31, -0.05, 0.02, 0.81),
    "unifoil": (0.31, 0.28, 0.16, -0.03, 0.94),
    "gas-turbine": (0.23, 0.16, -0.17, -0.05, 0.86),
}

# Table 12.
REJECTION = {
    "dtlz2-12": (0.20, 0.16, 0.03, 0.06, 0.41),
    "dtlz2-24": (0.08, 0.09, 0.13, 0.07, 0.40),
    "dtlz2-50": (0.17, 0.17, -0.01, 0.04, 0.37),
    "dtlz2-100": (0.10, 0.12, 0.01, 0.03, 0.34),
    "unifoil": (0.14, 0.15, 0.18, 0.05, 0.57),
    "gas-turbine": (0.27, 0.24, 0.08, 0.05, 0.49),
}

# Tables 13 to 15, and H.3.
AUC: dict[str, dict[str, tuple[float, ...]]] = {
    "dtlz2-12": {"easy": (1.0,), "medium": (0.890,), "hard": (0.82, 0.77, 0.78, 0.69)},
    "dtlz2-24": {"easy": (0.969,), "medium": (0.838,), "hard": (0.73, 0.72, 0.73, 0.61)},
    "dtlz2-50": {"easy": (0.978,), "medium": (0.851,), "hard": (0.78, 0.76, 0.66, 0.59)},
    "dtlz2-100": {"easy": (0.980,), "medium": (0.861,), "hard": (0.73, 0.51, 0.59, 0.63)},
    "unifoil": {
        "easy": (0.994,),
        "medium": (0.976,),
        "hard": (0.96, 0.87, 0.85, 0.89),
        "negative drag": (0.996, 0.952, 0.999, 0.992),
        "extreme L/D": (1.0, 0.987, 0.995, 1.0),
        "below drag polar": (0.988, 0.897, 0.826, 0.763),
        "conditioning shift": (0.981, 0.859, 0.888, 0.929),
    },
    "gas-turbine": {"easy": (0.993,), "medium": (0.903,), "hard": (0.75, 0.69, 0.62, 0.68)},
}
