"""Iterative learners, written out as PMML.

`train` reads a source into partitions that stay with the workers, runs a `Learner` over them round by
round, measures it on a later period, and writes the model. `anomaly` and `forecast` are ready-made jobs.
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that checking settings needs no numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
