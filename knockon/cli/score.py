import sys
from pathlib import Path

import click

from knockon.cli._options import format_option
from knockon.cli._source import source_options
from knockon.sources.options import ReadOptions


@click.command()
@click.argument("model_file", metavar="MODEL", type=click.Path(path_type=Path))
@click.argument("source")
@click.option(
    "--keep", metavar="COLUMN", multiple=True, help="Copy this input column to the result; repeatable."
)
@format_option
@source_options
def command(
    model_file: Path, source: str, keep: tuple[str, ...], output_format: str, read_options: ReadOptions
) -> None:
    """Score rows with a PMML model.

    Prints one row of results for each row of SOURCE, a file or a store. A row that the model declares invalid
    gets its reason under `error`, and the others go on.

    With - for SOURCE, reads JSON lines from standard input and answers each at once, as a JSON line.
    """
    from knockon.pmml import load_model

    model = load_model(model_file)
    if source == "-":
        from knockon.scoring.models.score_lines import score_lines

        for answer in score_lines(model, sys.stdin.buffer, keep):
            sys.stdout.buffer.write(answer)
            sys.stdout.buffer.flush()
    else:
        from knockon.cli._output import print_rows
        from knockon.scoring.models.score_source import score_source

        print_rows(score_source(model, source, keep, read_options), output_format)
