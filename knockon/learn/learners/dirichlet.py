"""Dirichlet-process clustering by variational Bayes: the data decides how many clusters, up to `size`."""

import numpy as np
from scipy.special import digamma

from knockon.engine.arrays import Array
from knockon.learn.dataset import Dataset
from knockon.learn.gaussians import BayesianMixture, first_clusters
from knockon.learn.initial_clusters import MOST_CLUSTERS_UNASKED, Moments

CONCENTRATION = 1.0


class DirichletProcess(BayesianMixture):
    def first_moments(self, data: Dataset) -> Moments:
        return first_clusters(data, self.training, most=self.training.size or MOST_CLUSTERS_UNASKED)

    def log_weights(self, rows: Array) -> Array:
        """Stick-breaking: each cluster takes a share of what those before it left."""
        taken, left = 1 + rows, CONCENTRATION + rows.sum() - rows.cumsum()
        whole = digamma(taken + left)
        log_left = digamma(left) - whole
        return np.asarray(digamma(taken) - whole + log_left.cumsum() - log_left)
