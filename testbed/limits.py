"""The rows of docs/limits.md, and the tests that try them."""

import ast
import re
from collections import defaultdict

from testbed.support import ROOT


def stated_limits():
    """The first cell of each row."""
    cells = re.findall(r"^\| (.+?) \|", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    return [cell for cell in cells if cell not in ("what", "---")]


def trials():
    """For each row, the ids of the tests marked `@pytest.mark.limit(row)`; read without importing them."""
    found = defaultdict(list)
    for path in sorted(ROOT.glob("tests/**/test_*.py")):
        for test in ast.parse(path.read_text()).body:
            for mark in getattr(test, "decorator_list", []):
                if isinstance(mark, ast.Call) and ast.unparse(mark.func) == "pytest.mark.limit":
                    for row in mark.args:
                        found[ast.literal_eval(row)].append(f"{path.relative_to(ROOT)}::{test.name}")
    return dict(found)
