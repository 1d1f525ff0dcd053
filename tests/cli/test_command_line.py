import os
import subprocess
import sys

import pytest

from testbed.support import call_knockon, run_knockon

HEAVY = {"aiohttp", "duckdb", "numba", "numpy", "pyarrow", "rich"}


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_help_lists_every_command_and_loads_nothing_heavy():
    result = run_knockon("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(f"\n  {name} " in result.stdout for name in ("agent", "demo", "import", "mine", "serve"))
    assert HEAVY.isdisjoint(line.rpartition("|")[2].strip() for line in result.stderr.splitlines())


def test_a_mistyped_command_names_the_nearest():
    assert "did you mean 'mine'" in call_knockon("mien", status=2).stderr


def test_the_shell_completes_commands_and_options():
    def complete(words):
        asked = {
            "_KNOCKON_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        return run_knockon(env=os.environ | asked).stdout.split()

    assert complete("knockon ite") == ["plain,itemsets"]
    assert complete("knockon mine --win") == ["plain,--window"]


@pytest.mark.parametrize(("missing", "extra"), [("numpy", "[server]"), ("distributed", "[cluster]")])
def test_a_missing_extra_is_named(missing, extra):
    result = python(
        f"import sys; sys.modules[{missing!r}] = None\n"
        "from knockon.cli import main; main(['itemsets', 'b.dat', '--min-count=1', '--cluster=local'])"
    )
    assert result.returncode == 1
    assert f'pip install ".{extra}"' in result.stderr


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_kernels_compile_once_with_a_notice_where_the_install_is_read_only(tmp_path, home_is_writable):
    # A file in a folder's place stops even root from writing there.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "cache").mkdir() if home_is_writable else (tmp_path / "cache").touch()
    (tmp_path / "loops.py").write_text(
        "from knockon.engine.kernels import kernel\n@kernel\ndef twice(x): return 2 * x\n"
    )
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    code = (
        "import knockon, logging; knockon.__path__.append('.'); logging.basicConfig(level='INFO')\n"
        "from knockon.loops import twice; print(twice(21))"
    )
    first = python(code, cwd=tmp_path, env=env)
    assert first.stdout == "42\n" and "Compiling kernels" in first.stderr
    assert ("NUMBA_CACHE_DIR" in first.stderr) != home_is_writable
    if home_is_writable:
        assert python(code, cwd=tmp_path, env=env).stderr == ""


def test_reading_a_file_does_not_load_pandas_and_leaves_it_to_be_imported(file):
    source = file("time,host,event\n0,db1,down\n")
    result = python(
        "import sys, importlib.util; from knockon.cli import main\n"
        f"main(['replay', {str(source)!r}], standalone_mode=False)\n"
        "assert 'pandas' not in sys.modules and importlib.util.find_spec('pandas')"
    )
    assert result.returncode == 0, result.stderr
