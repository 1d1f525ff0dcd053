"""What import-linter's layers cannot say."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_however_indirectly():
    graph = grimp.build_graph("knockon", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert (
        len(list(TopologicalSorter(imports).static_order())) > 300
    )  # A cycle raises an error that names it.
