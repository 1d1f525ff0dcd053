"""What import-linter's layers cannot say."""

import re
from graphlib import TopologicalSorter

import grimp

from testbed.support import ROOT


def test_no_files_import_each_other_however_indirectly():
    graph = grimp.build_graph("knockon", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A cycle raises an error that names it.
    assert "knockon.core.events" in order


def test_tests_and_benchmarks_share_only_the_testbed():
    banned = {"benchmarks": "tests", "tests": "benchmarks", "testbed": "tests|benchmarks"}
    for folder, others in banned.items():
        for file in (ROOT / folder).rglob("*.py"):
            assert not re.search(rf"^\s*(from|import) ({others})\b", file.read_text(), re.MULTILINE), file
