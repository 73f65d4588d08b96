"""Delimited text: CSV and TSV, compressed or not, cut into parts when large."""

import csv
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from inferreg.arrays import Array
from inferreg.data.cells.values import MISSING_TOKENS
from inferreg.data.readers import layout
from inferreg.data.readers.snapshot import Snapshot
from inferreg.data.sources.parts import Part, Stored
from inferreg.formatting import count
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import ReadOptions
from inferreg.parallel import process_settings

PART_BYTES = 4 << 20
_FOOTER_BYTES = 1 << 16
_LONGEST_ROW = 64 << 20
_SEPARATORS = ",;\t|"


def _undecodable(where: str, encoding: str | None) -> InferregError:
    return InferregError(
        f"{where} is not {encoding or 'UTF-8'} text. Name its encoding with {Remedy('encoding')}: "
        "the usual ones are cp1252 (Excel on Windows), utf-16 (Excel's 'Unicode text') and "
        "latin-1. Or its content may not be what its name says, as when a workbook is renamed."
    )


def as_utf8(stream: IO[bytes], where: str, options: ReadOptions, zipped: bool) -> Snapshot:
    """A temporary copy of the stream as plain UTF-8, which can be read again and in parts."""
    encoding = "utf-8-sig" if options.encoding in (None, "utf-8") else options.encoding
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", delete=False) as copy:
        # Owned before it holds any data, so that a signal at any later moment removes it.
        snapshot = Snapshot(Path(copy.name), temporary=True)
        try:
            binary: Any = gzip.open(stream) if zipped else stream  # noqa: SIM115
            text = io.TextIOWrapper(binary, encoding, newline="")
            shutil.copyfileobj(text, copy)
            text.detach()
        except BaseException as error:
            copy.close()
            Path(copy.name).unlink()
            if isinstance(error, UnicodeError):
                raise _undecodable(where, options.encoding) from None
            if isinstance(error, EOFError | gzip.BadGzipFile | zlib.error):
                raise InferregError(f"{where} is not a complete gzip file: {error}") from None
            raise
    snapshot.mark_written()
    return snapshot


@dataclass(frozen=True)
class TextPart(Part):
    """A range of whole lines."""

    file: Snapshot
    where: str
    names: tuple[str, ...]
    sep: str
    spaced: bool  # a space follows each separator, so quotes may not be at a field's start
    options: ReadOptions
    start: int = 0
    stop: int = 0
    first: bool = True
    last: bool = True
    lines_above: int = 0

    def load(self, names: Sequence[str]) -> tuple[Stored, Sequence[Note]]:
        table, notes = self.read()
        return {name: table[name] for name in names}, notes

    def reload(self, names: Sequence[str], size: int, plain: frozenset[str]) -> Stored:
        """If every line is a row of data, only these columns are parsed, and with their types."""
        types = {name: pa.float64() if name in plain else pa.string() for name in names}
        gaps = ["", *MISSING_TOKENS, *self.options.na]
        conversion = pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=types, include_columns=names, null_values=gaps
        )
        with suppress(pa.ArrowInvalid):
            table = self._table(self._content(), conversion, None, max(1 << 20, 1000 * len(types)))
            if table.num_rows == size > 0:
                return {name: table[name] for name in names}
        return self.load(names)[0]

    def _content(self) -> bytes:
        with self.file.open() as stream:
            stream.seek(self.start)
            content = stream.read(self.stop - self.start)
        if self.sep == " ":  # columns may be lined up with any number of spaces
            return re.sub(rb'("[^"]*")|(?<![^ \r\n]) +| +(?![^\r\n])', rb"\1", content)
        if not self.spaced:
            return content
        outside = rb'("[^"]*")|(?<=' + re.escape(self.sep.encode()) + rb") +"
        return re.sub(outside, rb"\1", content)

    def _table(self, content: bytes, conversion: Any, irregular: Any, block: int) -> pa.Table:
        names = self.names
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.sep,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=not (self.options.every_row and len(names) == 1),
            invalid_row_handler=irregular,
        )
        return pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, conversion)

    def read(self) -> tuple[pa.Table, list[Note]]:
        """Every column as text, less the rows that are not data."""
        table, notes = self._parse(self._content())
        if self.options.every_row:
            return table, notes
        table, _, more = layout.drop_non_data(table, self.first, self.last)
        return table, notes + more

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        content = self._content()
        is_plain = _line_ends(content.rstrip()) + 1 == size
        starts = np.arange(size) if is_plain else self._row_starts(content)
        if starts is None:
            return super().places(rows, size)
        return [f"line {self.lines_above + starts[row] + 1}" for row in rows]

    def _row_starts(self, content: bytes) -> Array | None:
        """The lines before each row of data, where some are not data or a cell spans several."""
        table, _ = self._parse(content)
        lines = io.StringIO(content.decode(), newline="").readlines()
        try:
            records, before = _rows(lines, self.sep, len(lines))
        except csv.Error:
            return None
        starts = np.array(before[:-1])[[len(row) == len(self.names) for row in records]]
        if len(starts) != table.num_rows:  # the two parsers disagree, so no line is certain
            return None
        return starts[layout.drop_non_data(table, self.first, self.last)[1]]

    def _parse(self, content: bytes) -> tuple[pa.Table, list[Note]]:
        names, comments, ragged = self.names, [], []
        schema = pa.schema([(name, pa.string()) for name in names])
        if not content or content.isspace():
            return schema.empty_table(), []

        def irregular(row: Any) -> str:
            if not row.text.strip(f" \t\x1a{self.sep}") or row.text.startswith("```"):
                return "skip"
            if row.text.startswith("#"):
                comments.append(row)
                return "skip"
            ragged.append(row)
            return "error"

        try:
            if not content.isascii():
                content.decode()
            conversion = pyarrow.csv.ConvertOptions(check_utf8=False, column_types=schema)
            table = self._table(content, conversion, irregular, len(content) + 1)
        except UnicodeError:
            raise _undecodable(self.where, None) from None
        except pa.ArrowInvalid as error:
            if not ragged:
                raise InferregError(f"{self.where} cannot be read as a table: {error}") from None
            row_names = ragged[0].actual_columns == len(names) + 1 and ragged[0].text[0] == '"'
            advice = " If each row starts with its name, give that column a heading."
            whole_line = rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(ragged[0].text.encode())
            start = re.search(whole_line, content)
            line = self.lines_above + _line_ends(content, start.start() if start else 0) + 1
            raise InferregError(
                f"In {self.where}, line {line:,} has {count(ragged[0].actual_columns, 'field')} "
                f"where the header has {len(names)}. Correct the line, put quotes around "
                f"cells that contain {self.sep!r}, or check {Remedy('sep')} and "
                f"{Remedy('header_row')}.{advice if row_names else ''}"
            ) from None
        self._check_quotes(table, content)
        message = "Lines that start with '#', and are not rows of the table, are left out."
        return table, [remark("footnote", message)] if comments else []

    def _check_quotes(self, table: pa.Table, content: bytes) -> None:
        """An unclosed quote in the last field would silently swallow the rows after it."""
        if table.num_rows and b'"' in content and content.count(b'"') % 2:
            cell = table.column(table.num_columns - 1)[-1].as_py()
            if len(cell.strip().splitlines()) > 1:
                line = self.lines_above + _line_ends(content) - _line_ends(cell.encode()) + 1
                cause = f"In {self.where}, the quote in line {line:,} is never closed."
                raise InferregError(f"{cause} Close it or remove it.")


def _rows(lines: Sequence[str], sep: str, most: int) -> tuple[list[list[str]], list[int]]:
    """The first records, and the number of lines before each and after the last."""
    lines = [line.strip() for line in lines] if sep == " " else lines
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    rows, ends = [], [0]
    with process_settings:
        usual = csv.field_size_limit(_LONGEST_ROW)
        try:
            for row in islice(reader, most):
                rows.append(row)
                ends.append(reader.line_num)
        finally:
            csv.field_size_limit(usual)
    return rows, ends


def _line_ends(content: bytes, stop: int | None = None) -> int:
    """A return ends a line too, unless a newline follows."""
    ends = content.count(b"\n", 0, stop)
    if b"\r" in content:
        ends += content.count(b"\r", 0, stop) - content.count(b"\r\n", 0, stop)
    return ends


def _separator(lines: Sequence[str]) -> str:
    """The separator that gives the most lines the same number of fields, header included."""

    def score(sep: str) -> tuple[int, bool]:
        widths = Counter(len(row) for row in _rows(lines, sep, layout.HEAD_ROWS)[0] if len(row) > 1)
        return max(widths.values(), default=0), sep != ","

    present = [sep for sep in _SEPARATORS if any(sep in line for line in lines)]
    scores = {sep: score(sep) for sep in present if present != [","]}  # which is the default
    return max((sep for sep in scores if scores[sep][0]), key=scores.__getitem__, default=",")


def text_parts(
    file: Snapshot, where: str, options: ReadOptions
) -> tuple[layout.TableLayout, list[TextPart]]:
    """Find the separator and the header of a UTF-8 file, and cut its data into parts."""
    most = layout.HEAD_ROWS + (options.header_row or 0)
    with file.open() as stream:
        start = 3 if stream.read(3) == b"\xef\xbb\xbf" else 0
        stream.seek(start)
        try:
            with io.TextIOWrapper(stream, "utf-8", newline="") as text:
                lines = list(islice(text, 4 * most))
        except UnicodeError:
            raise _undecodable(where, None) from None
    if nul := next((i for i, line in enumerate(lines, 1) if "\0" in line), None):
        if nul > 1:  # in UTF-16, every line has them
            raise InferregError(f"Line {nul} of {where} holds a NUL character. Remove it.")
        raise _undecodable(where, options.encoding)
    declared = re.fullmatch(r'"?sep=([^\w"])"?[,;\s]*', lines[0]) if lines else None
    try:
        named = declared[1] if declared and declared[1] in _SEPARATORS else None
        sep = options.sep or named or _separator(lines)
        rows, ends = _rows(lines, sep, most)
    except csv.Error as error:
        message = f"{where} cannot be read as a table: {error}. Check its quotes."
        raise InferregError(message) from None
    header = layout.find_layout([[], *rows[1:]] if declared else rows, options, where)
    if sep != "," and not options.sep:
        shown = "tabs" if sep == "\t" else f"'{sep}'"
        message = f"Fields in {where} are separated by {shown}. See {Remedy('sep')}."
        header = replace(header, notes=(remark("separator", message), *header.notes))
    start += sum(len(line.encode()) for line in lines[: ends[header.first_row]])
    spaced = sep != " " and any(f'{sep} "' in line for line in lines)
    part = TextPart(file, where, header.names, sep, spaced, options, is_local=file.temporary)
    cuts, above = _cuts(file, start, ends[header.first_row], where)
    body = rows[header.first_row :]
    cuts[-1], footer = _without_footer(file, cuts[-2], cuts[-1], body, sep, options.na)
    return replace(header, notes=(*header.notes, *footer)), [
        replace(part, start=at, stop=end, first=at == start, last=end == cuts[-1], lines_above=n)
        for at, end, n in zip(cuts, cuts[1:], above, strict=False)
    ]


def _without_footer(
    file: Snapshot, start: int, stop: int, head: list[list[str]], sep: str, na: Sequence[str]
) -> tuple[int, list[Note]]:
    """Where the table ends, in the last part of the file."""
    with file.open() as stream:
        at = stream.seek(max(start, stop - _FOOTER_BYTES))
        lines = stream.read().splitlines(keepends=True)[at > start :][-layout.FOOTER_ROWS :]
        with suppress(csv.Error):
            tail, ends = _rows([line.decode(errors="replace") for line in lines], sep, len(lines))
            if size := layout.footer_size(head, tail, na):
                end = stop - sum(map(len, lines[ends[-size - 1] :]))
                content = stream.read(end - stream.seek(start))
                if b'"' not in content or _WHOLE_LINES.fullmatch(content):  # not within a cell
                    return end, [layout.footer_note(tail[-size:])]
    return stop, []


def _cuts(file: Snapshot, start: int, lines: int, where: str) -> tuple[list[int], list[int]]:
    """Offsets of line ends, about PART_BYTES apart, that do not fall inside a quoted cell.

    With them, the number of lines above each part; `lines` lie above `start`.
    """
    cuts, above = [start], [lines]
    with file.open() as stream:
        size, step = stream.seek(0, io.SEEK_END), PART_BYTES
        while cuts[-1] + step + step // 2 < size:
            stream.seek(cuts[-1])
            content = stream.read(step)
            end = max(content.rfind(b"\n"), 0) or max(content.rfind(b"\r"), 0)
            if b'"' in content and (whole := _WHOLE_LINES.match(content)):
                end = whole.end() - 1
            if end > 0:
                if content[end:] == b"\r" and stream.read(1) == b"\n":
                    end += 1  # the two make one line end
                cuts.append(cuts[-1] + end + 1)
                above.append(above[-1] + _line_ends(content, end + 1))
            elif step >= _LONGEST_ROW:
                cause = f"In {where}, the row that starts in line {above[-1] + 1:,} does not end."
                raise InferregError(f"{cause} Close its quote or remove it.")
            step = PART_BYTES if end > 0 else 2 * step
    return [*cuts, size], above


# A quote opens a cell only at the start of a field; elsewhere (5" pipe) it is just a character.
_WITHIN_LINE = rb'[^"\r\n]++|(?<![^,;\t|\r\n])"(?:[^"]++|"")*+"|(?<=[^,;\t|\r\n])"'
_WHOLE_LINES = re.compile(rb"(?:(?:%b)*+(?:\r\n?|\n))*+" % _WITHIN_LINE)
