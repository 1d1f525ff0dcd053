"""A hidden Markov model with Gaussian emissions, by Baum-Welch. Each host's rows are one sequence."""

from typing import Any, NamedTuple

import numpy as np

from knockon.engine.arrays import Array
from knockon.engine.kernels import kernel
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document, element, expression, numbers
from knockon.learn.gaussians import TOLERANCE, Gaussians, Posterior, first_clusters
from knockon.learn.initial_clusters import Moments, at_most, merge_down, total_scatter
from knockon.learn.learner import Learner, Report
from knockon.learn.rows import BLOCK_ROWS, Rows, add

MOST_STATES_UNASKED = 8
_PRIOR_COUNT = 0.1  # keeps a move that training never saw from being impossible


class MarkovModel(NamedTuple):
    initial: Array
    transitions: Array
    mean: Array
    variance: Array
    log_likelihood: float = -np.inf


class Visits(NamedTuple):
    moments: Moments
    moves: Array
    log_likelihood: float


class HiddenMarkov(Learner[MarkovModel, Visits]):
    sequential = True

    def start(self, data: Dataset) -> MarkovModel:
        size = self.training.size or len(
            first_clusters(data, self.training, most=MOST_STATES_UNASKED, fewest=2).rows
        )
        # States may overlap so much that evidence from single rows would lump them. Ward keeps them even.
        moments = next(at_most(size, merge_down(data, self.training, total_scatter)))
        shares = moments.rows / moments.rows.sum()
        return _chain(Visits(moments, (np.eye(len(shares)) + shares) * moments.rows[:, None], -np.inf))

    def summarise(self, rows: Rows, model: MarkovModel) -> Visits:
        gaussians = Gaussians.of(model.mean, model.variance)
        densities = np.empty((len(rows), len(model.initial)))
        for number, block in enumerate(rows.blocks()):
            densities[number * BLOCK_ROWS :][: len(block)] = gaussians.log_density(block).T
        shares, moves, log_likelihood = _forward_backward(densities, rows.starts(), *model[:2])
        moments = Moments.of(rows[:0], shares[:0].T)
        for number, block in enumerate(rows.blocks()):
            moments = add(moments, Moments.of(block, shares[number * BLOCK_ROWS :][: len(block)].T))
        return Visits(moments.without_groups_under(rows.least_group), moves, log_likelihood)

    def update(self, model: MarkovModel, summary: Visits) -> tuple[MarkovModel, bool]:
        chain = _chain(summary)
        return chain, bool(abs(chain.log_likelihood - model.log_likelihood) < TOLERANCE)

    def assess(self, rows: Rows, model: MarkovModel) -> dict[str, Any]:
        return {"log_likelihood": self.summarise(rows, model).log_likelihood}

    def describe(self, model: MarkovModel) -> Report:
        return {"states": len(model.initial)}

    def write(self, model: MarkovModel, document: Document) -> None:
        states = [
            element(
                "State",
                element("Transitions", numbers(model.transitions[state])),
                element("Means", numbers(model.mean[state])),
                element("Variances", numbers(model.variance[state])),
                id=state + 1,
                initialProbability=initial,
            )
            for state, initial in enumerate(model.initial)
        ]
        names = [str(state + 1) for state in range(len(states))]
        document.target("state", names, as_text=True)
        document.probabilities(names)
        document.output("log_likelihood", "x-logLikelihood")
        observed = element("ObservedFields", *map(expression, document.scaled(if_missing=None)))
        document.model("HiddenMarkovModel", observed, *states, version=1, functionName="clustering")


def _chain(visits: Visits) -> MarkovModel:
    # A host's record starts at no special moment, so its first state is drawn as any other.
    rows, moves = visits.moments.rows + _PRIOR_COUNT, visits.moves + _PRIOR_COUNT
    posterior = Posterior.of(visits.moments)
    return MarkovModel(
        rows / rows.sum(),
        moves / moves.sum(axis=1, keepdims=True),
        posterior.mean,
        posterior.variance,
        visits.log_likelihood / visits.moments.rows.sum(),
    )


@kernel
def _forward_backward(
    densities: Array, starts: Array, initial: Array, transitions: Array
) -> tuple[Array, Array, float]:
    """Each row's state probabilities, the expected moves between states, and the log-likelihood.

    `densities` is rows by states, comes as logarithms, and is overwritten.
    """
    rows, states = densities.shape
    shares, log_likelihood = np.empty((rows, states)), 0.0
    for row in range(rows):
        top, total = -np.inf, 0.0
        for state in range(states):
            top = max(top, densities[row, state])
        for state in range(states):
            expected = initial[state]
            if not starts[row]:
                expected = 0.0
                for before in range(states):
                    expected += shares[row - 1, before] * transitions[before, state]
            densities[row, state] = np.exp(max(densities[row, state] - top, -60.0))
            shares[row, state] = expected * densities[row, state]
            total += shares[row, state]
        for state in range(states):
            shares[row, state] /= total
            densities[row, state] /= total
        log_likelihood += np.log(total) + top

    moves, onward = np.zeros((states, states)), np.ones(states)
    for row in range(rows - 1, 0, -1):
        for state in range(states):
            densities[row, state] *= onward[state]
        for before in range(states):
            onward[before] = 1.0 if starts[row] else 0.0
            if not starts[row]:
                for state in range(states):
                    move = transitions[before, state] * densities[row, state]
                    onward[before] += move
                    moves[before, state] += shares[row - 1, before] * move
            shares[row - 1, before] *= onward[before]
    return shares, moves, log_likelihood
