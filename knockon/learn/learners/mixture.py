"""A finite mixture of Gaussians by variational Bayes, with a flat Dirichlet prior on the weights."""

import numpy as np
from scipy.special import digamma

from knockon.engine.arrays import Array
from knockon.learn.dataset import Dataset
from knockon.learn.gaussians import BayesianMixture, first_clusters
from knockon.learn.initial_clusters import MOST_CLUSTERS_UNASKED, Moments


class VariationalMixture(BayesianMixture):
    def first_moments(self, data: Dataset) -> Moments:
        size = self.training.size
        return first_clusters(data, self.training, most=size or MOST_CLUSTERS_UNASKED, fewest=size or 2)

    def log_weights(self, rows: Array) -> Array:
        return np.asarray(digamma(1 + rows) - digamma((1 + rows).sum()))
