"""NaiveBayesModel. Likelihoods are added as logarithms, so that many small ones don't vanish."""

import math

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.conversions import call_on_known, numeric
from knockon.pmml.compiling.operations import element_at, look_up, total
from knockon.pmml.compiling.prediction import ModelResult, classify, softmax
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op


@family("NaiveBayesModel")
def compile_naive_bayes(model: Element, scope: Scope) -> ModelResult:
    floor = _log(model.number("threshold"))
    priors = _counts(model.one("BayesOutput"), scope)
    if not priors:
        model.refuse("has no categories in its <BayesOutput>")
    terms = {label: [scope.program.constant(_log(count))] for label, count in priors.items()}
    inputs = model.one("BayesInputs")
    # Before PMML 4.2 had continuous inputs, R's package wrote them in an Extension.
    for entry in inputs.all("BayesInput") + inputs.within("Extension", "BayesInput"):
        derived = entry.find("DerivedField")
        value = scope.declared(derived) if derived else scope.field(entry["fieldName"], entry)
        if statistics := entry.within("TargetValueStats", "TargetValueStat"):
            found = {
                scope.target.label(one["value"]): _density(numeric(value, entry), one) for one in statistics
            }
            found = {label: density.apply(Op.MAX, floor).otherwise(0) for label, density in found.items()}
        else:
            found = _frequencies(value, entry, list(priors), floor, scope)
        for label in found.keys() & terms.keys():
            terms[label].append(found[label])
    return classify(list(terms), softmax([total(logs) for logs in terms.values()]))


def _log(number: float) -> float:
    return math.log(number) if number > 0 else -math.inf


def _counts(element: Element, scope: Scope) -> dict[str, float]:
    entries = element.within("TargetValueCounts", "TargetValueCount")
    return {scope.target.label(entry["value"]): entry.number("count") for entry in entries}


def _frequencies(
    value: Value, entry: Element, labels: list[str], floor: float, scope: Scope
) -> dict[str, Value]:
    """A missing value, and one that was never counted, say nothing about the class."""
    pairs = entry.all("PairCounts")
    places = {value.encode(pair["value"], pair): at for at, pair in enumerate(pairs)}
    index, counts = look_up(value, places, len(pairs), len(pairs)), [_counts(pair, scope) for pair in pairs]
    found = {}
    for label in labels:
        column = [line.get(label, 0) for line in counts]
        whole = _log(sum(column))
        found[label] = element_at(
            index, [*(_log(count) - whole if count > 0 else floor for count in column), 0]
        )
    return found


def _density(value: Value, statistic: Element) -> Value:
    distribution = statistic.one("GaussianDistribution", "PoissonDistribution")
    mean = distribution.number("mean")
    if distribution.tag == "PoissonDistribution":
        return value * _log(mean) - mean - call_on_known(math.lgamma, [value + 1], "double")
    variance = distribution.number("variance")
    if variance <= 0:
        return look_up(value, {mean: 0}, -math.inf)
    return (value - mean) ** 2 / (-2 * variance) - _log(math.tau * variance) / 2
