"""Writing PMML 4.4."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from lxml import etree

from knockon.core.errors import InputError
from knockon.learn.schema import FeatureSchema
from knockon.scoring.models.trigger import TRIGGER_EXTENSION, Trigger

Element = etree._Element
Expression = Element | str | float
"""An element, the name of a field, or a number."""

NAMESPACE = "http://www.dmg.org/PMML-4_4"
_NUMBER = {"optype": "continuous", "dataType": "double"}
_TEXT = {"optype": "categorical", "dataType": "string"}


def element(tag: str, *children: Element, text: str | None = None, **attributes: Any) -> Element:
    made = etree.Element(f"{{{NAMESPACE}}}{tag}", nsmap={None: NAMESPACE})  # type: ignore[dict-item]
    try:
        made.text = text
        made.attrib.update({name: str(value) for name, value in attributes.items() if value is not None})
    except ValueError as error:
        raise InputError(f"PMML cannot hold the control characters in {text or attributes!r}") from error
    made.extend(children)
    return made


def expression(value: Expression) -> Element:
    if isinstance(value, Element):
        return value
    if isinstance(value, str):
        return element("FieldRef", field=value)
    return element("Constant", text=str(float(value)), dataType="double")


def words(text: str) -> Element:
    return element("Constant", text=text, dataType="string")


def apply(function: str, *arguments: Expression, if_missing: float | None = None) -> Element:
    return element("Apply", *map(expression, arguments), function=function, mapMissingTo=if_missing)


def or_zero(field: str, value: Expression) -> Element:
    """`value`, or 0 if `field` is missing. JPMML reads a nested Apply's mapMissingTo as text."""
    return apply("if", apply("isMissing", field), 0, value)


def weighted_sum(weights: Iterable[float], fields: Iterable[str], offset: float = 0) -> Element:
    """The offset plus each field times its weight, skipping missing fields."""
    terms = (apply("*", weight, field) for weight, field in zip(weights, fields, strict=True))
    return apply("sum", offset, *terms)


def numbers(values: Sequence[float] | Any) -> Element:
    return element("Array", text=" ".join(str(float(value)) for value in values), n=len(values), type="real")


def predictors(weights: Iterable[float], fields: Iterable[str], exponent: int = 1) -> list[Element]:
    written = None if exponent == 1 else exponent  # PMML's default
    return [
        element("NumericPredictor", name=field, exponent=written, coefficient=float(weight))
        for weight, field in zip(weights, fields, strict=True)
    ]


class Document:
    """One model over numeric inputs. No input is bounded, since a spike is what a model must not refuse."""

    schema: FeatureSchema

    def __init__(self, inputs: Iterable[str]) -> None:
        self.inputs = list(inputs)
        self.trigger: Trigger | None = None
        self._targets: list[Element] = []
        self._derived: list[Element] = []
        self._outputs: list[Element] = []
        self._model: Element | None = None

    @classmethod
    def of(cls, schema: FeatureSchema) -> "Document":
        document = cls(schema.names)
        document.schema = schema
        return document

    def scaled(self, if_missing: float | None = 0) -> list[str]:
        """Derive the inputs as a learner saw them, and give these fields' names."""
        return [
            self.derive(f"z({name})", apply("/", apply("-", name, mean), scale, if_missing=if_missing))
            for name, mean, scale in zip(self.inputs, self.schema.mean, self.schema.scale, strict=True)
        ]

    def derive(self, name: str, value: Expression) -> str:
        """Add a derived field, and give its name."""
        self._derived.append(element("DerivedField", expression(value), name=name, **_NUMBER))
        return name

    def target(self, name: str, classes: Sequence[str] = (), *, as_text: bool = False) -> None:
        """Name the model's result: a number, or one of `classes`, which may be whole numbers."""
        kind = dict(_TEXT if classes else _NUMBER)
        if classes and not as_text and all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", label) for label in classes):
            kind["dataType"] = "integer"
        values = (element("Value", value=label) for label in classes)
        self._targets.append(element("DataField", *values, name=name, **kind))

    def output(self, name: str, feature: str, value: str | None = None, *, is_text: bool = False) -> None:
        kind = _TEXT if is_text else _NUMBER
        self._outputs.append(element("OutputField", name=name, feature=feature, value=value, **kind))

    def computed_output(self, name: str, value: Expression, *, is_text: bool = False) -> None:
        self.output(name, "transformedValue", is_text=is_text)
        self._outputs[-1].append(expression(value))

    def probabilities(self, classes: Iterable[str], name: str = "probability") -> None:
        for label in classes:
            self.output(f"{name}({label})", "probability", label)

    def regression(self, target: str, terms: Iterable[Element], intercept: float = 0) -> None:
        self.target(target)
        table = element("RegressionTable", *terms, intercept=float(intercept))
        self.model("RegressionModel", table, functionName="regression")

    def formula(self, target: str, value: Expression) -> str:
        """Make the model one expression, and give the name of a field that holds it."""
        field = self.derive(f"value({target})", value)
        self.regression(target, predictors([1], [field]))
        return field

    def softmax(self, target: str, classes: dict[str, tuple[float, list[Element]]]) -> None:
        """Make the model a choice among classes, each with an intercept and its predictors."""
        self.target(target, list(classes))
        tables = (
            element("RegressionTable", *terms, intercept=float(intercept), targetCategory=label)
            for label, (intercept, terms) in classes.items()
        )
        self.model("RegressionModel", *tables, functionName="classification", normalizationMethod="softmax")

    def model(self, tag: str, *content: Element, **attributes: Any) -> None:
        """Any model element. Its mining schema, outputs and derived fields are filled in."""
        self._model = element(tag, *content, **attributes)

    def to_bytes(self, description: str) -> bytes:
        assert self._model is not None, "the learner wrote no model"
        inputs = [element("DataField", name=name, **_NUMBER) for name in self.inputs]
        names = Counter(field.get("name") for field in inputs + self._targets + self._derived + self._outputs)
        if clashes := [name for name, count in names.items() if count > 1]:
            raise InputError(f"the model has its own field {clashes[0]!r}: rename or exclude that column")
        root = element(
            "PMML",
            self._header(description),
            element("DataDictionary", *inputs, *self._targets),
            self._finished(self._model),
            version="4.4",
        )
        return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)

    def _header(self, description: str) -> Element:
        header = element("Header", element("Application", name="knockon"), description=description)
        if self.trigger:
            value = self.trigger.to_json()
            header.insert(0, element("Extension", extender="knockon", name=TRIGGER_EXTENSION, value=value))
        return header

    def _finished(self, model: Element) -> Element:
        mining_schema = element(
            "MiningSchema",
            *(element("MiningField", name=name, invalidValueTreatment="asMissing") for name in self.inputs),
            *(element("MiningField", name=field.get("name"), usageType="target") for field in self._targets),
        )
        parts = (
            mining_schema,
            element("Output", *self._outputs),
            element("LocalTransformations", *self._derived),
        )
        for part in reversed(parts):
            if len(part):
                model.insert(0, part)
        if (tag := etree.QName(model).localname) == "HiddenMarkovModel":  # which PMML lacks
            return element("Extension", model, extender="knockon", name=tag)
        return model
