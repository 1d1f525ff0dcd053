"""Keeps libraries from loading the optional modules that knockon never uses."""


class RefuseModules:
    """At the front of `sys.meta_path`, it makes these modules seem not to be installed."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, *where: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(name=name)
