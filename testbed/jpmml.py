"""JPMML's converter and evaluator, in one Java process.

The converter is called as a library, since sklearn2pmml's command line reports failures to its makers.
"""

import atexit
import functools
import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import joblib

from testbed.support import program


class Jpmml:
    def __init__(self, process):
        self._process = process

    def export(self, pipeline, path):
        joblib.dump(pipeline, path.with_suffix(".pkl"))
        self._ask(action="export", pickle=str(path.with_suffix(".pkl")), model=str(path))
        return path

    def score(self, path, rows):
        """For each row a dict of results, or the name of a Java exception."""
        return self._ask(action="score", model=str(path), rows=rows)

    def seconds_a_row(self, path, rows, seconds):
        return self._ask(action="time", model=str(path), rows=rows, seconds=seconds)

    def _ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "failure" in answer:
            raise RuntimeError(answer["failure"])
        return answer["result"]


@contextmanager
def start_jpmml(java="java", *options):
    folders = (("sklearn2pmml", "resources"), ("jpmml_evaluator", "dependencies"))
    jars = os.pathsep.join(
        str(Path(find_spec(name).origin).with_name(folder) / "*") for name, folder in folders
    )
    command = [java, *options, "-cp", jars, str(Path(__file__).with_suffix(".java").with_stem("Jpmml"))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        yield Jpmml(process)


@functools.cache
def shared_jpmml():
    """One for all the tests of a process. Their runs are too short for Java's optimising compiler to pay."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(start_jpmml(program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"))
