"""Reads the `label=value;warn;crit;min;max` that a Nagios plugin prints after a bar.

Real plugins bend the Monitoring Plugins guidelines, so these are read too: unquoted labels with spaces,
spaces around `=` and before a unit, decimal commas, and commas between measures.
"""

import re

from knockon.agent.collectors.interface import Measures

_SCALES = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9} | {
    f"{prefix}{unit}": 1024.0**power for power, prefix in enumerate("kmgtp", start=1) for unit in ("b", "ib")
}

_LEVEL = r"(?: [^\s;=,'] | ,\d )*+ (?!=)"
_MEASURE = re.compile(
    rf"""
    [\s,;]*+
    (?: '(?P<quoted> (?:[^']|''){{1,200}}+ )' \s*+ | (?P<bare> [^=]*+ ) )
    =
    (?:
        \s*+ (?P<number> [-+]? (?: \d++ (?:[.,]\d++|\.)?+ | [.,]\d++ ) (?:e[-+]?\d{{1,3}})?+ )
        (?P<unit> \s (?: {"|".join(_SCALES)} | [sb%] ) (?![^\s;,]) (?!\s*+=) | [^\s;,\d=]*+ )
        (?= [\s;] | ,(?!\d) | $ )
    |
        (?: \s++ U \b )? [^\s;]*+  # no number, such as U for undetermined
    )
    (?: (?: ;\s{_LEVEL} (?=;) )++ (?: ;\s{_LEVEL} )? | ;{_LEVEL} )*+
    """,
    re.VERBOSE | re.IGNORECASE,
)


def parse_output(output: str) -> Measures:
    """The performance data, in seconds and bytes. Output that is only a number has the label "".

    >>> parse_output("OK | time=20ms;1;2 'free space'=1KB\\nmore text | sent=7c\\nunknown=U").gauges
    {'time': 0.02, 'free space': 1024.0}
    """
    if re.fullmatch(r"[-+]?\d++(?:\.\d++)?", output.strip()):
        return Measures({"": float(output)}, {})
    first_line, _, other_lines = output.partition("\n")
    measures = Measures({}, {})
    for line in [first_line.partition("|")[2], *other_lines.partition("|")[2].split("\n")]:
        place = 0
        while found := _MEASURE.match(line, place):
            place = found.end()
            label = (found["quoted"] or "").replace("''", "'") or found["bare"].rpartition("|")[2].strip()
            if label and found["number"]:
                unit = found["unit"].strip()
                kind = measures.counters if unit == "c" else measures.gauges
                kind[label] = float(found["number"].replace(",", ".")) * _SCALES.get(unit.lower(), 1)
    return measures
