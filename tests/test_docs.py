"""The manual stays true: its commands run, its options exist and its links lead somewhere."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from knockon.cli import main
from testbed.support import ROOT, call_knockon

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLAIN_COMMAND = re.compile(  # its arguments, which need no shell, and the file that takes its output
    r"""^knockon ((?:[\w ,.:/=-]|'[^'\n]*'|"[^"$`\n]*")+)(?:> ([\w.]+) *)?(?:#.*)?$""", re.MULTILINE
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_in_shell(script):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail", "-c", script]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@each_page([page for page in PAGES if blocks(page, "sh")])
def test_the_commands_of_a_page_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch):
    """Plain knockon commands run in this process, which loads the libraries once. bash runs the rest."""
    monkeypatch.chdir(tmp_path)
    *steps, rest = PLAIN_COMMAND.split("".join(blocks(page, "sh")).replace("\\\n", ""))
    for script, arguments, output in zip(steps[::3], steps[1::3], steps[2::3], strict=True):
        run_in_shell(script)
        printed = call_knockon(*shlex.split(arguments)).stdout_bytes
        if output:
            Path(output).write_bytes(printed)
    run_in_shell(rest)


@each_page(PAGES)
def test_commands_that_need_a_fleet_at_least_use_options_that_exist(page):
    context = click.Context(main)
    for name, rest in re.findall(r"^knockon ([a-z]+)([^#|\n]*)", "".join(blocks(page, "text")), re.MULTILINE):
        command = main.get_command(context, name)
        if isinstance(command, click.Group):
            command = command.commands[rest.split()[0]]
        options = {option for parameter in command.get_params(context) for option in parameter.opts}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= options, f"knockon {name}{rest}"


@each_page(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_reference_is_what_the_code_gives_today():
    generator = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert generator["PAGE"].read_text() == generator["reference"](), "run: python docs/make_reference.py"
