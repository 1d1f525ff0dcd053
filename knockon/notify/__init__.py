"""Telling people: alerts are routed, threaded, queued durably and delivered to receivers."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `knockon notify` starts without the database.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
