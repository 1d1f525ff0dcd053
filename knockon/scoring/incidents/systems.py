"""Which services and machines make up one system, as labels and the topology tie them together."""

from collections.abc import Sequence

from msgspec import Struct

_LEAST_SIZE = 5  # fewer things than this may well be part of a system that is not yet known whole
_MOST_NAMES = 50_000


class Systems(Struct):
    """Disjoint sets of names."""

    parents: dict[str, str] = {}
    sizes: dict[str, int] = {}  # by root

    def tie(self, names: Sequence[str]) -> None:
        if len(set(map(self.parents.get, names))) == 1 and names[0] in self.parents:
            return
        if len(self.parents) > _MOST_NAMES:
            self.parents, self.sizes = {}, {}
        for name in names:
            if name not in self.parents:
                self.parents[name], self.sizes[name] = name, 1
        largest, *rest = sorted(set(map(self._root, names)), key=lambda root: (-self.sizes[root], root))
        for root in rest:
            self.parents[root] = largest
            self.sizes[largest] += self.sizes.pop(root)
        self.parents.update(dict.fromkeys(names, largest))

    def of(self, name: str) -> str | None:
        """A name for the system that the thing is in, if it is known to be in one."""
        if (root := self.parents.get(name)) is None:
            return None
        if root not in self.sizes:
            root = self._root(root)
        return root if self.sizes[root] >= _LEAST_SIZE else None

    def _root(self, name: str) -> str:
        while (parent := self.parents[name]) != name:
            name = parent
        return name
