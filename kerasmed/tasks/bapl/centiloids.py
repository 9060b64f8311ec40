"""The Centiloid scale (Klunk et al. 2015): each tracer's equation, and what a value means."""

import math

# Slope and intercept on the SUVR of the standard cortex over the whole cerebellum.
EQUATIONS = {
    "pib": (100 / 1.067, -100 * 1.009 / 1.067),  # Klunk et al. 2015
    "nav4694": (100 / 1.174, -100 * 1.028 / 1.174),  # Rowe et al. 2016
    "florbetaben": (153.4, -154.9),  # Rowe et al. 2017
    "flutemetamol": (121.42, -121.16),  # Battle et al. 2018
    "florbetapir": (175.0, -182.0),  # Navitsky et al. 2018
}
BOUNDARIES = (10, 30)  # of the intermediate range: Collij et al. 2024

# As shares of the SUVR. Two simulated scans of one head differ by less than the first in 95% of pairs.
_REPEATABILITY = 0.022
_WHOLLY_CUT = 0.07  # grows with the share of the cerebellum that was filled in


def centiloids(suvr: float, tracer: str) -> float:
    slope, intercept = EQUATIONS[tracer]
    return slope * suvr + intercept


def uncertainty(suvr: float, tracer: str, share_cut: float) -> float:
    """How many Centiloids a repeated scan may differ by."""
    slope, _ = EQUATIONS[tracer]
    return slope * suvr * math.hypot(_REPEATABILITY, _WHOLLY_CUT * share_cut)


def range_of(value: float) -> str:
    lower, upper = BOUNDARIES
    if value < lower:
        return "negative"
    return "positive" if value > upper else "intermediate"


def why_none(tracer: str) -> str:
    """Why this tracer gives no Centiloids, or "" if it does."""
    if not tracer:
        return "the tracer is not recorded: pass --tracer"
    return "" if tracer in EQUATIONS else f"there is no Centiloid equation for {tracer}"
