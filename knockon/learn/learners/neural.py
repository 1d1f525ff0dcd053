"""A neural net with one tanh layer and softmax outputs, by back-propagation.

Every round sums the gradient over all rows, so sites whose data differ cannot pull the net apart.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.learn.classes import cross_entropy, linear_gradient, linear_scores, right_answers
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document, Element, element, expression
from knockon.learn.lbfgs import Lbfgs, LbfgsState, LossGradient
from knockon.learn.learner import Report
from knockon.learn.rows import Rows
from knockon.learn.site_privacy import clip_lone_gradients

HIDDEN_UNITS = 32


class NeuralNet(Lbfgs):
    stall = 4e-4

    @property
    def units(self) -> int:
        return self.training.size or HIDDEN_UNITS

    def start(self, data: Dataset) -> LbfgsState:
        random = np.random.default_rng(self.training.seed)
        hidden = random.normal(0, data.columns**-0.5, self.units * (data.columns + 1))
        output = random.normal(0, self.units**-0.5, len(data.schema.classes) * (self.units + 1))
        return data.warm_up(self, LbfgsState(np.concatenate([hidden, output])))

    def loss_gradient(self, block: Rows, weights: Array) -> LossGradient:
        activity, scores = self._forward(block, weights)
        loss, score_gradient = cross_entropy(block, scores)
        score_gradient = clip_lone_gradients(block, score_gradient)
        output = self._layers(weights, block.x.shape[1])[1]
        sum_gradient = output[:, :-1].T @ score_gradient
        sum_gradient *= 1 - activity * activity
        layers = linear_gradient(block.x.T, sum_gradient), linear_gradient(activity, score_gradient)
        return LossGradient(len(block), loss, np.append(*layers))

    def assess(self, rows: Rows, model: LbfgsState) -> dict[str, Any]:
        return rows.total(self._assess, model.best.astype(np.float32))

    def describe(self, model: LbfgsState) -> Report:
        return {"hidden_units": self.units}

    def write(self, model: LbfgsState, document: Document) -> None:
        target, classes, scaled = str(document.schema.target), document.schema.classes, document.scaled()
        hidden, output = self._layers(model.best, len(scaled))
        inputs, units, results = (
            [f"{layer}{number}" for number in range(count)]
            for layer, count in (("in", len(scaled)), ("hidden", self.units), ("out", len(classes)))
        )
        labels = (element("NormDiscrete", field=target, value=label) for label in classes)
        document.target(target, classes)
        document.probabilities(classes)
        document.model(
            "NeuralNetwork",
            _ends("NeuralInput", "id", inputs, map(expression, scaled)),
            _layer(hidden, inputs, units),
            _layer(output, units, results, activationFunction="identity", normalizationMethod="softmax"),
            _ends("NeuralOutput", "outputNeuron", results, labels),
            functionName="classification",
            activationFunction="tanh",
        )

    def _layers(self, weights: Array, columns: int) -> tuple[Array, Array]:
        hidden, output = np.split(weights, [self.units * (columns + 1)])
        return hidden.reshape(self.units, -1), output.reshape(-1, self.units + 1)

    def _forward(self, block: Rows, weights: Array) -> tuple[Array, Array]:
        hidden, output = self._layers(weights, block.x.shape[1])
        activity = hidden[:, :-1] @ block.x.T
        _activate(activity, hidden)
        return activity, linear_scores(activity, output)

    def _assess(self, block: Rows, weights: Array) -> dict[str, Any]:
        _, scores = self._forward(block, weights)
        return {"accuracy": right_answers(block, scores), "log_loss": cross_entropy(block, scores)[0]}


@kernel(fastmath=True)
def _activate(sums: Array, hidden: Array) -> None:
    """Replace `sums`, units by rows, with the tanh of each plus its unit's bias, to single precision.

    It is Lambert's continued fraction for half the angle, doubled: no call, so several rows go at once.
    """
    single = np.float32
    for unit in range(len(sums)):
        bias = hidden[unit, -1]
        for row in range(sums.shape[1]):
            half = min(max((sums[unit, row] + bias) * single(0.5), single(-4.5)), single(4.5))
            square = half * half
            above = half * (single(135135) + square * (single(17325) + square * (single(378) + square)))
            below = single(135135) + square * (single(62370) + square * (single(3150) + square * single(28)))
            sums[unit, row] = single(2) * above * below / (above * above + below * below)


def _layer(weights: Array, sources: Sequence[str], ids: Sequence[str], **attributes: str) -> Element:
    layer = element("NeuralLayer", **attributes)
    for neuron, (*links, bias) in zip(ids, weights, strict=True):
        pairs = zip(sources, links, strict=True)
        connections = (element("Con", **{"from": source, "weight": weight}) for source, weight in pairs)
        layer.append(element("Neuron", *connections, id=neuron, bias=bias))
    return layer


def _ends(tag: str, key: str, ids: Sequence[str], values: Iterable[Element]) -> Element:
    """The net's inputs or outputs."""
    ends = element(f"{tag}s")
    for neuron, value in zip(ids, values, strict=True):
        field = element("DerivedField", value, optype="continuous", dataType="double")
        ends.append(element(tag, field, **{key: neuron}))
    return ends
