"""knockon learns which events in a fleet follow which."""

from importlib import import_module
from typing import Any

# Exported lazily, so that an agent never loads numpy or pyarrow.
_EXPORTS = {
    "InputError": "knockon.core.errors",
    "association_rules": "knockon.miner.itemsets",
    "frequent_itemsets": "knockon.miner.itemsets",
    "load_model": "knockon.scoring.pmml",
    "mine": "knockon.miner.causes",
    "read_baskets": "knockon.miner.itemsets",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("knockon")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'knockon' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_EXPORTS[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
