"""The model of normal behaviour as PMML."""

from knockon.learn.alerts import write_causes
from knockon.learn.anomaly.normal import (
    OUTSIDE_WEIGHT,
    RECENT_ROWS,
    SETTLING_ROWS,
    SMOOTHING_ROWS,
    SWING,
    USUAL_ROWS,
    Normal,
)
from knockon.learn.document import Document, Element, Expression, apply, element, or_zero, weighted_sum
from knockon.learn.schema import FeatureSchema
from knockon.scoring.models.trigger import Trigger

SCORE, CAUSES = "anomaly_score", "anomaly_causes"


def write_anomaly(model: Normal, schema: FeatureSchema, above: float, recover_below: float) -> Document:
    document = Document.of(schema)
    scaled = dict(zip(schema.names, document.scaled(if_missing=None), strict=True))

    recent, usual = [], []
    for name, now in scaled.items():
        usual_mean = _earlier_mean(document, now, USUAL_ROWS)
        recent_mean = _earlier_mean(document, now, RECENT_ROWS)
        usual.append(document.derive(f"usual({name})", _first_known(usual_mean, now, 0)))
        recent.append(document.derive(f"recent({name})", _first_known(recent_mean, now, usual[-1])))

    errors = []
    for (name, now), weights in zip(scaled.items(), model.prediction, strict=True):
        expected = weighted_sum(weights[:-1], recent + usual, weights[-1])
        errors.append(document.derive(f"error({name})", apply("-", now, expected, if_missing=0)))

    blame = {}
    for (name, now), weights, low, high in zip(scaled.items(), *model[1:], strict=True):
        strayed = document.derive(f"strayed({name})", weighted_sum(weights, errors))
        bias = _first_known(_earlier_mean(document, strayed, SETTLING_ROWS), 0)
        surprise = apply("min", apply("abs", strayed), apply("abs", apply("-", strayed, bias)))
        level = _first_known(_earlier_mean(document, now, SETTLING_ROWS), (low + high) / 2)
        past_range = apply("max", apply("-", now, high), apply("-", low, now))
        past_level = apply("-", apply("abs", apply("-", now, level)), SWING * (high - low))
        outside = or_zero(now, apply("max", 0, apply("min", past_range, past_level)))
        blame[name] = document.derive(
            f"blame({name})", apply("+", surprise, apply("*", outside, OUTSIDE_WEIGHT))
        )

    mean_blame = document.derive("mean_blame()", apply("avg", *blame.values()))
    earlier = (_first_known(_earlier_mean(document, mean_blame, run), mean_blame) for run in SMOOTHING_ROWS)
    score = document.formula(SCORE, apply("avg", mean_blame, *earlier))
    write_causes(document, CAUSES, blame, when=apply("greaterThan", score, recover_below))
    document.trigger = Trigger(
        event="anomaly", output=SCORE, above=above, recover_below=recover_below, causes=CAUSES
    )
    return document


def _earlier_mean(document: Document, field: str, rows: int) -> str:
    return document.derive(f"last{rows}({field})", element("Lag", field=field, n=rows, aggregate="avg"))


def _first_known(field: str, *others: str | float) -> Element:
    otherwise: Expression = _first_known(str(others[0]), *others[1:]) if len(others) > 1 else others[0]
    return apply("if", apply("isMissing", field), otherwise, field)
