"""TextIndex: how often a term occurs in a text."""

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from knockon.pmml.compiling.conversions import call_on_known, convert, undefined
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.compiling.texts import MAX_MATCH_SECONDS, checked_pattern, substitute
from knockon.pmml.reading.document import Element, local_name
from knockon.pmml.running.arithmetic import Op

_MAX_PASSES = 100


def text_index(element: Element, scope: Scope) -> Value:
    weights = element.choice("localTermWeights", ("termFrequency", "binary", "logarithmic"), "termFrequency")
    best_only = element.option("countHits", {"allHits": False, "bestHits": True}, "allHits")
    tolerance = element.count("maxLevenshteinDistance", 0)
    ignore_case = not element.flag("isCaseSensitive")
    text = convert(scope.field(element["textField"], element), "string", element)
    term = convert(scope.evaluate(element.one("Constant", "FieldRef", "Apply")), "string", element)
    if "list" in (text.data_type, term.data_type):
        element.refuse("cannot be applied to a list")
    split = _splitter(element)
    normalizations = [
        _normalization(entry, element, split) for entry in element.all("TextIndexNormalization")
    ]

    def count(text: str, term: str) -> int:
        for normalize in normalizations:
            text = normalize(text)
        words, wanted = (split(part.lower() if ignore_case else part) for part in (text, term))
        if len(wanted) == 1 and not tolerance:
            return words.count(wanted[0])
        phrases = (words[start : start + len(wanted)] for start in range(len(words) - len(wanted) + 1))
        distances = [sum(map(_edit_distance, phrase, wanted)) for phrase in phrases if wanted]
        hits = [distance for distance in distances if distance <= tolerance]
        return hits.count(min(hits)) if best_only and hits else len(hits)

    hits = call_on_known(count, [text, term], "integer")
    scope.program.reject(undefined(hits, [text, term]), element, "cannot split or normalise the text")
    if weights == "logarithmic":
        return (hits + 1).apply(Op.LOG10)
    return hits.apply(Op.MIN, 1).typed("integer") if weights == "binary" else hits


def _splitter(element: Element) -> Callable[[str], tuple[str, ...]]:
    if not element.flag("tokenize", True):
        return lambda text: (text,)
    word = element.get("wordRE") or element.get("x-wordRE")
    pattern = checked_pattern(word or element.get("wordSeparatorCharacterRE") or r"\s+", element)
    return functools.partial(_split, pattern, bool(word))


@functools.lru_cache(maxsize=4096)  # A model has a TextIndex for each term, and all split the same texts.
def _split(pattern: Any, matches_words: bool, text: str) -> tuple[str, ...]:
    if matches_words:
        return tuple(match[0] for match in pattern.finditer(text, timeout=MAX_MATCH_SECONDS))
    punctuation = "".join(mark for mark in set(text) if unicodedata.category(mark).startswith("P"))
    words = (word.strip(punctuation) for word in pattern.split(text, timeout=MAX_MATCH_SECONDS) if word)
    return tuple(word for word in words if word)


def _normalization(
    entry: Element, index: Element, split: Callable[[str], tuple[str, ...]]
) -> Callable[[str], str]:
    if entry.count("maxLevenshteinDistance", 0):
        entry.refuse("with a maxLevenshteinDistance is not supported")
    ignore_case = not entry.flag("isCaseSensitive", index.flag("isCaseSensitive"))
    if entry.attributes.keys() & {"wordSeparatorCharacterRE", "wordRE", "tokenize"}:
        split = _splitter(entry)
    columns = (("inField", "string"), ("outField", "stem"), ("regexField", "regex"))
    old, new, is_regex = (local_name(entry.get(name) or default) for name, default in columns)
    rules = []
    for row in entry.rows():
        pattern, replacement = row.get(old, ""), row.get(new, "")
        if row.get(is_regex) != "true":
            pattern, replacement = re.escape(pattern), re.sub(r"[\\$]", r"\\\g<0>", replacement)
        rules.append((checked_pattern(pattern, entry, ignore_case), replacement))
    recursive = entry.flag("recursive")

    def normalize(text: str) -> str:
        for _ in range(_MAX_PASSES):
            before, text = text, " ".join(split(text))
            for pattern, replacement in rules:
                text = substitute(pattern, replacement, text)
            if text == before or not recursive:
                return text
        raise ValueError("the normalisation does not settle")

    return normalize


def _edit_distance(left: str, right: str) -> int:
    if left == right:
        return 0
    costs = list(range(len(right) + 1))
    for line, letter in enumerate(left, 1):
        above, costs = costs, [line]
        for column, other in enumerate(right):
            costs.append(min(above[column] + (letter != other), above[column + 1] + 1, costs[column] + 1))
    return costs[-1]
