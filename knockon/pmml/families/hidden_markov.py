"""HiddenMarkovModel, knockon's own extension: Gaussian states, filtered forward for each host."""

import math

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.prediction import ModelResult, rank_of, winner
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.reading.document import Element
from knockon.pmml.running.interpreter import StepData, step_kernel

VERSION = 1


@family("HiddenMarkovModel")
def compile_hidden_markov(model: Element, scope: Scope) -> ModelResult:
    if model.count("version", least=1) > VERSION:
        model.refuse(f"has version {model['version']}, newer than the {VERSION} that this knockon reads")
    observed = [scope.number(entry["field"], entry) for entry in model.one("ObservedFields").some("FieldRef")]
    states = model.some("State")
    lines = []
    for state in states:
        chances = [state.number("initialProbability"), *state.one("Transitions").numbers(len(states))]
        means, variances = (state.one(part).numbers(len(observed)) for part in ("Means", "Variances"))
        if not (all(0 <= chance <= 1 for chance in chances) and all(variance > 0 for variance in variances)):
            state.refuse("needs probabilities from 0 to 1 and variances above 0")
        lines.append(
            [*chances, *means, *variances, *(math.log(math.tau * variance) for variance in variances)]
        )
    line, start = scope.dictionary.reserve_memory(len(states), (), model)
    *beliefs, log_likelihood = scope.program.add(
        _filter, [*observed, line], len(states) + 1, table=lines, integers=[start]
    )
    by_state = dict(zip((state["id"] for state in states), beliefs, strict=True))
    features = {
        "entityId": lambda output: winner(by_state, rank_of(output)),
        "logLikelihood": lambda _: log_likelihood,
    }
    return ModelResult(winner(by_state), by_state, features)


@step_kernel
def _filter(frame: Floats, step: StepData) -> None:
    """inputs: the observations, then the line of memory, which holds the last beliefs, or zeros at first.

    table: for each state its initial probability, transitions, means, variances and ln(2π variance).
    integers: where the beliefs start in the line. outputs: the beliefs, then the row's log-likelihood.
    """
    states, fields, start = len(step.outputs) - 1, len(step.inputs) - 1, step.integers[0]
    scores = np.empty(states)
    for row in range(frame.shape[1]):
        beliefs = step.memory[int(frame[step.inputs[fields], row]), start : start + states]
        highest = -math.inf
        for state in range(states):
            prior = held = 0.0
            for before in range(states):
                prior, held = prior + beliefs[before] * step.table[before, 1 + state], held + beliefs[before]
            score = math.log(prior if held else step.table[state, 0])
            emission = step.table[state, 1 + states :]
            for field in range(fields):
                gap = frame[step.inputs[field], row] - emission[field]
                if gap == gap:
                    score -= (gap * gap / emission[fields + field] + emission[2 * fields + field]) / 2
            scores[state], highest = score, max(highest, score)
        whole = 0.0
        for state in range(states):
            scores[state] = math.exp(scores[state] - highest)
            whole += scores[state]
        for state in range(states):
            frame[step.outputs[state], row] = scores[state] / whole
            if whole == whole:  # A row that no state can explain, such as infinity, leaves the beliefs alone.
                beliefs[state] = scores[state] / whole
        frame[step.outputs[states], row] = highest + math.log(whole) if whole == whole else -math.inf
