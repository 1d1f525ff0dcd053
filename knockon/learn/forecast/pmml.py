"""A forecast as PMML. Its inputs are named as stream features, which the live scorer can compute."""

from collections import defaultdict

from knockon.learn.alerts import write_causes
from knockon.learn.document import Document, Element, apply, or_zero
from knockon.learn.forecast.hazard import HazardModel
from knockon.learn.forecast.terms import event_terms
from knockon.scoring.models.features import ANY_EVENT
from knockon.scoring.models.trigger import Trigger

CHANCE, CAUSES = "probability", "causes"


def alert_kind(event: str) -> str:
    return f"{event}_likely"


def write_forecast(forecast: HazardModel, event: str, within: float, above: float) -> Document:
    # With nothing to go by it still reads the event's own past, since a model needs an input.
    weighted = list(zip(forecast.terms, forecast.weights, strict=True)) or [
        (event_terms(event, event, within)[0], 0)
    ]
    document = Document(dict.fromkeys(str(feature) for term, _ in weighted for feature in term.features))
    shares: dict[str, list[Element]] = defaultdict(list)
    for term, weight in weighted:
        source = "recent events" if term.feature.source == ANY_EVENT else term.feature.source
        shares[source].append(or_zero(str(term.feature), apply("*", weight, term.expression())))
    blame = {
        name: document.derive(f"hazard({name})", apply("sum", 0, *parts)) for name, parts in shares.items()
    }
    hazard = apply("sum", forecast.base, *blame.values())
    chance = document.formula(CHANCE, apply("-", 1, apply("exp", apply("*", -1, hazard))))
    recover_below = min((above + forecast.base) / 2, 0.9 * above)
    write_causes(document, CAUSES, blame, when=apply("greaterThan", chance, recover_below))
    document.trigger = Trigger(
        event=alert_kind(event), output=CHANCE, above=above, recover_below=recover_below, causes=CAUSES
    )
    return document
