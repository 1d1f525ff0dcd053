"""TreeModel."""

from collections.abc import Callable

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.decisions import Graph
from knockon.pmml.compiling.operations import element_at, pick, text_at
from knockon.pmml.compiling.outputs import by_category
from knockon.pmml.compiling.predicates import PREDICATES, Predicates
from knockon.pmml.compiling.prediction import ModelResult, is_classifier
from knockon.pmml.compiling.program import Operand, Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families import nodes, tree_unknowns
from knockon.pmml.families.nodes import Outcome
from knockon.pmml.families.regression import compile_regression
from knockon.pmml.reading.document import Element

_STRATEGIES = ("none", "lastPrediction", "nullPrediction", "defaultChild", *tree_unknowns.BLENDS)


@family("TreeModel")
def compile_tree(model: Element, scope: Scope) -> ModelResult:
    graph: Graph[Outcome] = Graph(scope.program)
    walks = graph.walks([add_tree(model, scope, graph)])
    reached, outcomes, target = walks.outcome(), walks.outcomes, scope.target
    if any(lacking := [lacks_score(node) for node in outcomes]):
        scope.program.reject(element_at(reached, lacking), model, "leads to a leaf that has no score")

    def node_id(_: Element) -> Value:
        numbers = {node: str(number) for number, node in enumerate(nodes.in_document_order(model), 1)}
        return text_at(reached, [node.get("id") or numbers[node] if node else None for node in outcomes])

    def by_label(read: Callable[..., dict[str, float]]) -> dict[str, Value]:
        labels, table = nodes.as_table([read(node, target) for node in outcomes], target)
        return {label: element_at(reached, column) for label, column in zip(labels, table.T, strict=True)}

    def confidence(output: Element) -> Value:
        if not (stated := by_label(nodes.confidences)):
            return scope.program.missing()
        penalty = tree_unknowns.penalty(model, scope, reached, outcomes)
        return by_category(stated, output, label, target) * penalty

    if not is_classifier(model):
        value = element_at(reached, [nodes.score_number(node) for node in outcomes])
        if has_linear_leaves(model):
            value = pick(reached, [_linear_score(node, scope) for node in outcomes])
        prediction = ModelResult(value, features={"entityId": node_id})
    else:
        label = text_at(reached, [nodes.score_label(node, target) for node in outcomes])
        prediction = ModelResult(
            label, by_label(nodes.probabilities), {"entityId": node_id, "confidence": confidence}
        )
    return tree_unknowns.blend(model, scope, prediction) if blends(model) else prediction


def blends(model: Element) -> bool:
    """Whether a missing value makes the tree mix several of its leaves."""
    return model.get("missingValueStrategy") in tree_unknowns.BLENDS


def has_linear_leaves(model: Element) -> bool:
    elements = [model]
    for element in elements:
        elements += element.children
    return any(element.tag == "Regression" for element in elements)


def _linear_score(node: Outcome, scope: Scope) -> Operand:
    if not (node and (regression := node.find("Regression"))):
        return nodes.score_number(node)
    return compile_regression(regression, scope).value.otherwise(nodes.score_number(node))


def lacks_score(node: Outcome) -> bool:
    if node is None or "score" in node.attributes:
        return False
    return not any(child.tag in ("Node", "ScoreDistribution", "Regression") for child in node.children)


def add_tree(model: Element, scope: Scope, graph: Graph[Outcome]) -> int:
    """Put the tree into a graph, and give its start."""
    strategy = model.choice("missingValueStrategy", _STRATEGIES, "none")
    keeps_last = model.option(
        "noTrueChildStrategy",
        {"returnLastPrediction": True, "returnNullPrediction": False},
        "returnNullPrediction",
    )
    branch, end, nowhere = Predicates(graph, scope).branch, graph.end, graph.end(None)
    root, stops_within = model.one("Node"), keeps_last or strategy == "lastPrediction"
    families = [(root, root.all("Node"))]
    for _, children in families:  # This grows as it goes, so a tree of any depth needs no recursion.
        families += [(child, child.all("Node")) for child in children]
    starts: dict[Element, int] = {}
    for node, children in reversed(families):
        if not children:
            starts[node] = end(node)
            continue
        own = end(node) if stops_within and "score" in node.attributes else nowhere
        place = own if keeps_last else nowhere
        unknown = own if strategy == "lastPrediction" else nowhere
        if strategy == "defaultChild" and (default := tree_unknowns.default_child(node, children)):
            unknown = starts[default]
        for child in reversed(children):
            place = branch(
                child.one(*PREDICATES), starts[child], place, place if strategy == "none" else unknown
            )
        starts[node] = place
    return branch(root.one(*PREDICATES), starts[root], nowhere, nowhere)
