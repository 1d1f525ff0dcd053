"""A mined or written rule explains one alert by the other."""

from knockon.scoring.incidents.grouping.pair import Pair


def log_odds(pair: Pair) -> float:
    return pair.link.log_odds if pair.link else 0.0


def sentence(pair: Pair) -> str:
    assert pair.link is not None
    causes = " and ".join(f"{cause.host} {cause.event}" for cause in pair.link.causes)
    return f"By a rule, {pair.link.effect.event} follows {causes} {pair.link.confidence:.0%} of the time."
