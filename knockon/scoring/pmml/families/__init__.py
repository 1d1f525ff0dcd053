"""One module for each family of models. Importing a module registers its family with the compiler."""

from knockon.scoring.pmml.families import (
    anomaly,
    association,
    clustering,
    general_regression,
    hidden_markov,
    mining,
    naive_bayes,
    nearest_neighbor,
    neural_network,
    regression,
    rule_set,
    scorecard,
    support_vector,
    tree,
)

__all__ = [
    *("anomaly", "association", "clustering", "general_regression", "hidden_markov", "mining", "naive_bayes"),
    *("nearest_neighbor", "neural_network", "regression", "rule_set", "scorecard", "support_vector", "tree"),
]
