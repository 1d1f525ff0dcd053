"""Excel and OpenDocument workbooks. The largest sheet is written out as CSV, and read as that."""

import csv
import io
import zipfile
from collections.abc import Iterator
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from knockon.core.errors import InputError
from knockon.sources.files.delimited import DelimitedRows
from knockon.sources.files.rows import BATCH_ROWS, RowSource
from knockon.sources.files.unpack import Unpacked
from knockon.sources.options import ReadOptions


def open_rows(file: Unpacked, options: ReadOptions) -> RowSource:
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                file.check_size(sum(member.file_size for member in archive.infolist()))
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            shown = [each for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            sheets = (workbook.get_sheet_by_name(each.name, load_merged_cells=False) for each in shown)
            sheet = max(sheets, key=lambda sheet: sheet.height, default=None)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name}: cannot read it as a spreadsheet: {error}") from error
    if sheet is None or not sheet.height:
        raise InputError(f"{file.name}: the workbook is empty")
    rows = DelimitedRows(file.converted(_as_csv(sheet)), options.skip_bad_rows)
    if len(shown) > 1:
        rows.name += f", sheet {sheet.name!r}"
    return rows


def _as_csv(sheet: CalamineSheet) -> Iterator[bytes]:
    # A workbook has only floats, and the host 7 is not called 7.0.
    rows = (
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in sheet.iter_rows()
    )
    while batch := list(islice(rows, BATCH_ROWS)):
        text = io.StringIO()
        csv.writer(text).writerows(batch)
        yield text.getvalue().encode()
