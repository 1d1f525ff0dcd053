"""One module for each family of models, which registers itself with the compiler when it is imported."""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
