"""The command line. Each public module here is one command, named `command`.

A module imports its heavy dependencies inside the command, which keeps `--help` quick and the agent light.
"""

import atexit
import gc
import logging
import pkgutil
from importlib import import_module
from typing import Any

import click

from knockon import __version__
from knockon.core.errors import InputError, KnockonError, did_you_mean


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def _modules(self) -> dict[str, str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return {name.rstrip("_"): name for name in names if not name.startswith("_")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        modules = self._modules()
        if cmd_name in modules:
            command: click.Command = import_module(f"{__name__}.{modules[cmd_name]}").command
            return command
        if not ctx.resilient_parsing:
            ctx.fail(f"no such command {cmd_name!r}; {did_you_mean(cmd_name, modules)}")
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when a reader such as `head` has had enough.
        except (KnockonError, OSError) as error:
            failure = _BadInput if isinstance(error, InputError | FileNotFoundError) else click.ClickException
            raise failure(str(error)) from error
        except ModuleNotFoundError as error:
            extra = "cluster" if error.name in ("dask", "distributed") else "server"
            raise click.ClickException(
                f"this needs {error.name}, which comes with the [{extra}] extra. "
                f'In a checkout of knockon, run: pip install ".[{extra}]"'
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Learn which events in a fleet follow which, warn early, and group alerts under their cause."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("knockon").setLevel(logging.INFO)
    atexit.register(gc.freeze)  # or Python takes all apart, object by object, on its way out
