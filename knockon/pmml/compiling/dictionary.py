"""The data dictionary, and which of its fields a row has to supply."""

from collections.abc import Sequence

from knockon.core.errors import did_you_mean
from knockon.pmml.compiling.conversions import as_declared
from knockon.pmml.compiling.program import Program, Value
from knockon.pmml.compiling.treatments import treat
from knockon.pmml.reading.datatypes import DATA_TYPES, Input, Symbols
from knockon.pmml.reading.document import Element
from knockon.pmml.running.host_memory import MAX_MEMORY, MemoryPlan


class Dictionary:
    """What all the models in a file share: its fields and functions, and the program that they become."""

    def __init__(self, root: Element) -> None:
        self.fields = {entry["name"]: entry for entry in root.one("DataDictionary").all("DataField")}
        self.functions = {
            entry["name"]: entry
            for part in root.all("TransformationDictionary")
            for entry in part.children
            if entry.tag == "DefineFunction"
        }
        self.producer = " ".join(entry.get("name") or "" for entry in root.within("Header", "Application"))
        self.program = Program(len(self.fields), Symbols())
        self.inputs: list[Input] = []  # in the order of their slots
        self.memory = MemoryPlan()
        self.baskets: set[str] = set()  # the fields whose cells are lists
        self._values: dict[str, Value] = {}
        for entry in self.fields.values():
            entry.all("Interval")

    def data_type(self, name: str) -> str:
        entry = self.fields[name]
        # PMML 3.0 lets a field leave out its type.
        return entry.choice(
            "dataType", DATA_TYPES, "double" if entry.get("optype") == "continuous" else "string"
        )

    def categories(self, name: str) -> list[Element]:
        listed = self.fields[name].all("Value") if name in self.fields else []
        return [entry for entry in listed if entry.get("property") in (None, "valid")]

    def read(self, mining_fields: Sequence[Element], required: bool = True) -> list[Value]:
        """Make inputs of these fields, and give their treated values."""
        new = {entry["name"]: entry for entry in mining_fields if entry["name"] not in self._values}
        raw = [(self._input(name, required), self.fields[name], entry) for name, entry in new.items()]
        self._values.update(zip(new, treat(self.program, raw, raw=True), strict=True))
        return [self._values[entry["name"]] for entry in mining_fields]

    def read_unlisted(self, name: str, source: Element, required: bool = True) -> Value:
        """An input that the model uses though its mining schema does not call it active."""
        if name not in self.fields:
            source.refuse(f"names the unknown field {name!r}; {did_you_mean(name, list(self.fields)[:200])}")
        return self.read([Element("MiningField", {"name": name}, source.line)], required)[0]

    def reserve_memory(self, size: int, blocks: tuple[str, ...], source: Element) -> tuple[Value, int]:
        """Each row's line of memory, and where in it `size` numbers start. They start as 0."""
        plan = self.memory
        if blocks not in plan.line_slots:
            plan.line_slots[blocks] = self.program.new_value().slot
        plan.width += size
        if plan.width > MAX_MEMORY:
            source.refuse(f"is past the limit of {MAX_MEMORY:,} numbers remembered for each host")
        return Value(self.program, plan.line_slots[blocks]), plan.width - size

    def _input(self, name: str, required: bool) -> Value:
        entry, data_type = self.fields[name], "list" if name in self.baskets else self.data_type(name)
        missing = [value["value"] for value in entry.all("Value") if value.get("property") == "missing"]
        self.inputs.append(Input(name, data_type, required=required, missing_texts=frozenset(missing)))
        return as_declared(Value(self.program, len(self.inputs) - 1, data_type), entry)
