"""The methods by which a MiningModel makes one prediction of many: sums, averages, votes, medians, maxima."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from knockon.pmml.compiling.compiler import enter
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.decisions import Graph
from knockon.pmml.compiling.operations import median, total, where
from knockon.pmml.compiling.prediction import ModelResult, classify, winner
from knockon.pmml.compiling.program import Operand, Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families import nodes, tree
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

ADDITIVE = ("sum", "weightedSum", "average", "weightedAverage", "majorityVote", "weightedMajorityVote")
COMBINATIONS = (*ADDITIVE, "median", "weightedMedian", "max")
_NUMBER = ""  # the label of the one column that a regression has


@dataclass(frozen=True)
class EnsembleMember:
    prediction: ModelResult
    applies: Value  # 1 where the segment's predicate is true
    weight: Operand


@dataclass(frozen=True)
class Tally:
    """Sums over the members that answered, and the weights of those asked and of those with no answer."""

    sums: Mapping[str, Value]
    asked: Value
    silent: Value


class Ensemble:
    def __init__(self, model: Element, segmentation: Element, method: str, scope: Scope) -> None:
        self._element, self._method, self._scope = segmentation, method, scope
        self._of_classes = model.option(
            "functionName", {"regression": False, "classification": True, "clustering": True}
        )
        self._votes = method.endswith("Vote")
        if self._votes != self._of_classes and (self._votes or method.lower().endswith("sum")):
            segmentation.refuse(f"cannot use {method} for {model['functionName']}")
        self._treatment = missing_prediction_treatment(segmentation)
        self._survives_silence = self._treatment == "skipSegment" or (
            self._treatment == "continue" and self._votes
        )

    def weight(self, segment: Element) -> float:
        return segment.number("weight", 1) if self._method.startswith("weighted") else 1

    def of_trees(self, trees: Sequence[tuple[Element, float]]) -> ModelResult:
        """Weighted trees that all apply to every row: they are walked and added up in one step."""
        scope, target = self._scope, self._scope.target
        graph: Graph[nodes.Outcome] = Graph(scope.program)
        walks = graph.walks([tree.add_tree(model, enter(model, scope), graph) for model, _ in trees])
        ends = walks.outcomes
        if self._votes:
            votes = [nodes.score_label(node, target) for node in ends]
            labels, table = nodes.as_table([{} if vote is None else {vote: 1} for vote in votes], target)
        elif self._of_classes:
            labels, table = nodes.as_table([nodes.probabilities(node, target) for node in ends], target)
        else:
            labels, table = [_NUMBER], np.fromiter(map(nodes.score_number, ends), float)[:, None]
        self._require(labels)
        columns = [table]
        if self._survives_silence:  # Otherwise a missing answer makes the sums missing, as it should.
            columns = [np.where(np.isnan(table), 0, table), np.isnan(table[:, :1])]
        weights = np.array([weight for _, weight in trees])[walks.tree_of[: len(ends)], None]
        columns = [column * weights for column in columns]
        if any(lacking := [tree.lacks_score(node) for node in ends]):
            columns.append(np.array(lacking)[:, None])
        sums = walks.sums(np.hstack(columns), scope.single)
        if any(lacking):
            scope.program.reject(sums.pop() > 0, self._element, "leads to a leaf that has no score")
        silent = sums.pop() if self._survives_silence else scope.program.constant(0)
        asked = scope.program.constant(sum(weight for _, weight in trees))
        return self._conclude(Tally(dict(zip(labels, sums, strict=True)), asked, silent))

    def of_members(self, members: Sequence[EnsembleMember]) -> ModelResult:
        answers = self._answers(members)
        asked = [member.applies * member.weight for member in members]
        silent = [
            weight * member.prediction.value.is_missing()
            for member, weight in zip(members, asked, strict=True)
        ]
        weights = [whole - part for whole, part in zip(asked, silent, strict=True)]
        counted = [weight.equals(0) < 1 for weight in weights]
        answers = {
            label: [where(counts, answer) for counts, answer in zip(counted, column, strict=True)]
            for label, column in answers.items()
        }
        if self._method in ADDITIVE:
            sums = {label: _weighted_total(column, weights) for label, column in answers.items()}
            return self._conclude(Tally(sums, total(asked), total(silent)))
        middle = {
            label: median(column, weights) if self._method != "max" else _highest(column)
            for label, column in answers.items()
        }
        usable = self._usable(Tally(middle, total(asked), total(silent)))
        if not self._of_classes:
            return ModelResult(where(usable, middle[_NUMBER]))
        return _from_deciding_members(
            {label: where(usable, score) for label, score in middle.items()}, answers
        )

    def _answers(self, members: Sequence[EnsembleMember]) -> dict[str, list[Value]]:
        """For each label, what each member says of it."""
        predictions, program = [member.prediction for member in members], self._scope.program
        if not self._of_classes:
            return {_NUMBER: [numeric(prediction.value, self._element) for prediction in predictions]}
        offered = [
            prediction.value.choices if self._votes else prediction.probabilities
            for prediction in predictions
        ]
        for labels in offered:
            self._require(list(labels))
        return {
            label: [
                prediction.value.equals(program.symbols.code(label))
                if self._votes
                else program.constant(prediction.probabilities.get(label, 0))
                for prediction in predictions
            ]
            for label in self._scope.target.in_order(label for labels in offered for label in labels)
        }

    def _require(self, labels: Sequence[str]) -> None:
        if not labels:
            self._element.refuse(f"needs {'classes' if self._votes else 'probabilities'} for {self._method}")

    def _usable(self, tally: Tally) -> Value:
        """1 where enough members answered."""
        if not self._survives_silence:
            return tally.silent.equals(0) * (tally.asked.equals(0) < 1)
        silent_share = (tally.silent / tally.asked).otherwise(1)
        usable = (silent_share < 1 - 1e-9) * (
            1 - (silent_share > self._element.number("missingThreshold", 1))
        )
        if self._treatment == "continue":  # Silence is a vote too, and can win.
            return usable * (1 - (tally.silent > _highest(list(tally.sums.values()))))
        return usable

    def _conclude(self, tally: Tally) -> ModelResult:
        program = self._scope.program
        all_answer = program.constant_in(tally.silent) == 0 and bool(program.constant_in(tally.asked))
        answered = tally.asked if all_answer else tally.asked - tally.silent
        divisor = 1 if self._method.lower().endswith("sum") else answered
        results = [self._scope.rounded(summed / divisor) for summed in tally.sums.values()]
        if not all_answer:
            usable = self._usable(tally)
            results = [where(usable, result) for result in results]
        return classify(list(tally.sums), results) if self._of_classes else ModelResult(results[0])


def missing_prediction_treatment(segmentation: Element) -> str:
    segmentation.adopt_extension_attributes()
    return segmentation.choice(
        "missingPredictionTreatment", ("continue", "returnMissing", "skipSegment"), "continue"
    )


def _weighted_total(answers: Sequence[Value], weights: Sequence[Value]) -> Value:
    return total(
        [where(weight.equals(0), 0, answer * weight) for answer, weight in zip(answers, weights, strict=True)]
    )


def _highest(values: Sequence[Value]) -> Value:
    return values[0].program.calculate(Op.MAX_KNOWN, *values, -math.inf)


def _from_deciding_members(
    scores: Mapping[str, Value], answers: Mapping[str, Sequence[Value]]
) -> ModelResult:
    """The members that gave the best class its median or maximum give the probabilities, as their average."""
    label = winner(scores)
    best, code = _highest(list(scores.values())), label.program.symbols.code
    wins = [label.equals(code(name)) for name in answers]
    # A median of an even number lies between two members, who are then equally near to it.
    distances = [
        (_weighted_total(said, wins) - best).apply(Op.ABS) for said in zip(*answers.values(), strict=True)
    ]
    nearest = -_highest([-distance for distance in distances])
    deciding = [(distance < nearest + 1e-12).otherwise(0) for distance in distances]
    shares = [_weighted_total(column, deciding) / total(deciding) for column in answers.values()]
    return classify(list(answers), shares)
