"""Small PMML files, written in a line or two."""

import math
from xml.sax.saxutils import escape

from knockon import load_model


def field(name, data_type="double", values=(), optype=None, inside=""):
    optype = optype or (
        "continuous" if data_type in ("double", "float", "integer") and not values else "categorical"
    )
    listed = "".join(f'<Value value="{value}"/>' for value in values)
    return f'<DataField name="{name}" optype="{optype}" dataType="{data_type}">{listed}{inside}</DataField>'


def name_of(data_field):
    return data_field.split('"')[1]


def schema(*active, target="y"):
    entries = [name if name.startswith("<") else f'<MiningField name="{name}"/>' for name in active]
    entries += [f'<MiningField name="{name}" usageType="target"/>' for name in (target or "").split()]
    return f"<MiningSchema>{''.join(entries)}</MiningSchema>"


def output(*features):
    """Each is the attributes of an OutputField, which is named by its place: o0, o1 and so on."""
    entries = [f'<OutputField name="o{at}" {text}/>' for at, text in enumerate(features)]
    return f"<Output>{''.join(entries)}</Output>"


def document(fields, model, transformations="", version="4.4"):
    return (
        f'<PMML xmlns="http://www.dmg.org/PMML-{version.replace(".", "_")}" version="{version}"><Header/>\n'
        f"<DataDictionary>{''.join(fields)}</DataDictionary>\n"
        f"<TransformationDictionary>{transformations}</TransformationDictionary>\n{model}</PMML>"
    ).encode()


def ref(name):
    return f'<FieldRef field="{name}"/>'


def constant(value, data_type=None):
    data_type = data_type or {int: "integer", float: "double", str: "string"}[type(value)]
    return f'<Constant dataType="{data_type}">{escape(str(value))}</Constant>'


def apply(function, *arguments, attributes=""):
    """An argument is an element, a field's name or a number."""
    parts = [
        constant(part) if not isinstance(part, str) else part if part[0] == "<" else ref(part)
        for part in arguments
    ]
    return f'<Apply function="{function}" {attributes}>{"".join(parts)}</Apply>'


def derived(name, expression):
    return f'<DerivedField name="{name}" optype="continuous" dataType="double">{expression}</DerivedField>'


def function(name, body):
    return (
        f'<DefineFunction name="{name}" optype="continuous"><ParameterField name="v"/>{body}</DefineFunction>'
    )


def compare(name, operator, value=""):
    return f'<SimplePredicate field="{name}" operator="{operator}" value="{value}"/>'.replace(' value=""', "")


def compound(operator, *parts):
    return f'<CompoundPredicate booleanOperator="{operator}">{"".join(parts)}</CompoundPredicate>'


def array(*values):
    return f'<Array type="real" n="{len(values)}">{" ".join(map(str, values))}</Array>'


def regression_table(intercept=0, category=None, **coefficients):
    terms = "".join(
        f'<NumericPredictor name="{name}" coefficient="{value}"/>' for name, value in coefficients.items()
    )
    label = "" if category is None else f' targetCategory="{category}"'
    return f'<RegressionTable intercept="{intercept}"{label}>{terms}</RegressionTable>'


def expression_document(expression, fields, transformations="", data_type=None):
    """A model whose output `result` is the expression."""
    names = [name_of(entry) for entry in fields]
    typed = f'dataType="{data_type}"' if data_type else ""
    result = (
        f'<Output><OutputField name="result" feature="transformedValue" {typed}>{expression}</OutputField>'
        "</Output>"
    )
    model = (
        f'<RegressionModel functionName="regression">{schema(*names)}{result}{regression_table()}'
        "</RegressionModel>"
    )
    return document([*fields, field("y")], model, transformations)


def expression_model(*arguments, **options):
    return load_model(expression_document(*arguments, **options))


def outcome(model, row):
    try:
        return model.predict(row)
    except ValueError:
        return "refused"


def same(found, expected, tolerance=1e-9):
    if isinstance(found, list) and isinstance(expected, list):
        return len(found) == len(expected) and all(map(same, found, expected))
    if isinstance(found, int | float) and isinstance(expected, int | float):
        return math.isclose(found, expected, rel_tol=tolerance, abs_tol=1e-12)
    return found == expected
