"""The report: one file that needs no server and no network."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from knockon.core.rules import RuleSet
from knockon.render.graph import cause_graph
from knockon.render.templating import STATIC, environment, period_of

# Every rule has its row, with a small histogram and lifetime. These keep the larger views to what is read.
MAX_DRAWN_RULES = 400
MAX_DETAILED_RULES = 400


def write_report(rules: RuleSet, path: str | Path, source: str = "") -> None:
    """`source` names what was mined, for the title."""
    Path(path).write_text(render_report(rules, source), encoding="utf-8", errors="replace")


def render_report(rules: RuleSet, source: str = "") -> str:
    links = {f"#rule-{number}": rule for number, rule in enumerate(rules.rules, 1)}
    return standalone_page(
        "report.html",
        ["knockon.css", "rules.css", "report.css"],
        ["times.js", "report.js"],
        found=rules,
        source=source,
        period=period_of(rules.rules, rules.history),
        graph=cause_graph(links, MAX_DRAWN_RULES),
        detailed=MAX_DETAILED_RULES,
    )


def standalone_page(template: str, styles: Sequence[str], scripts: Sequence[str], **context: object) -> str:
    """Render a template with these static files as `style` and `script`, and a `policy` for only them."""
    style, script = _read(*styles), _read(*scripts)
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}"
    return environment().get_template(template).render(style=style, script=script, policy=policy, **context)


def _read(*names: str) -> str:
    return "\n".join((STATIC / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
