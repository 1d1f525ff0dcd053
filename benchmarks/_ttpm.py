"""Run gcastle's TTPM on a folder of alarms, and print its edges as JSON.

It stands alone, so that another Python can run it: gcastle needs an older pandas than the other peers.
"""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd


def load_ttpm() -> type:
    """Without gcastle's other algorithms and the torch that they need, which TTPM never calls."""
    sys.modules["torch"] = ModuleType("torch")
    sys.modules["torch"].Tensor = type("Tensor", (), {})
    sys.modules["castle.algorithms"] = algorithms = ModuleType("castle.algorithms")
    algorithms.__path__ = [str(Path(find_spec("castle").origin).with_name("algorithms"))]
    from castle.algorithms.ttpm import TTPM

    return TTPM


def edges(folder: Path) -> list[tuple[str, str]]:
    alarms = pd.read_csv(folder / "alarms.csv").iloc[:, :3].set_axis(["event", "node", "timestamp"], axis=1)
    links = np.zeros((alarms["node"].max() + 1,) * 2)
    if (folder / "topology.csv").exists():
        links[*pd.read_csv(folder / "topology.csv").to_numpy().T] = 1
    learner = load_ttpm()(np.maximum(links, links.T), delta=0.01, max_hop=int(links.any()), max_iter=100)
    learner.learn(alarms)
    kinds = sorted(set(alarms["event"]))
    return [(str(kinds[a]), str(kinds[b])) for a, b in np.argwhere(learner.causal_matrix) if a != b]


if __name__ == "__main__":
    print(json.dumps(edges(Path(sys.argv[1]))))
