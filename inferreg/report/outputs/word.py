"""A report or a table in Word. A report has the blocks that the page prints."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Mm, Pt, RGBColor

from inferreg.formatting import MISSING, escaped
from inferreg.report import blocks as b
from inferreg.report.tables import Column, Row, Table
from inferreg.results.records import Results

_TEXT_WIDTH, _CHART_WIDTH = 160, 3.6  # millimetres, and inches
_LETTER, _CELL = 1.75, 4.5  # millimetres: of a character in a table, and of a cell's margins
_SMALL = "Note"  # the style of footnotes and asides
_FONTS = {"Normal": 11, "Title": 18, "Heading 1": 13, "Heading 2": 11, "Caption": 10, _SMALL: 9}
Cells = Sequence[str]
Rows = Sequence[Cells]


def _safe(text: str) -> str:
    """XML has no way to write a control character, or half of a surrogate pair."""
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", escaped(text))


def _element(parent: Any, tag: str, **attributes: str) -> Any:
    parent.append(made := OxmlElement(f"w:{tag}", {qn(f"w:{k}"): v for k, v in attributes.items()}))
    return made


def _field(paragraph: Any, instruction: str, shown: str) -> None:
    """One that Word keeps up to date."""
    run = paragraph.add_run(shown).element
    _element(run.getparent(), "fldSimple", instr=instruction).append(run)


def _blank(title: str) -> Any:
    document = docx.Document()
    page, styles = document.sections[0], document.styles
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(25)
    for name in (_SMALL, "Table Text"):
        styles.add_style(name, styles["Normal"].type).base_style = styles["Normal"]
    for name, size in (_FONTS | {"Table Text": 9}).items():
        for themed in styles[name].element.xpath("w:rPr/w:rFonts | w:pPr/w:pBdr"):
            themed.getparent().remove(themed)
        font, spacing = styles[name].font, styles[name].paragraph_format
        font.name, font.size, font.color.rgb = "Times New Roman", Pt(size), RGBColor(0, 0, 0)
        spacing.line_spacing, spacing.space_after = 1, Pt(6)
    for name, before, after in (("Table Text", 2, 2), (_SMALL, 3, 8), ("Caption", 10, 4)):
        spacing = styles[name].paragraph_format
        spacing.space_before, spacing.space_after = Pt(before), Pt(after)
    about = document.core_properties
    about.title, about.author, about.comments = _safe(title)[:255], "", ""
    return document


def _widths(rows: Rows, right: Sequence[bool]) -> list[float]:
    """In millimetres. Each column has room for its words and figures, and then its share."""
    least, most = [], []
    for j, is_figure in enumerate(right):
        head, *texts = (row[j] for row in rows if len(row) == len(right))
        whole = [f"{word}  " for word in head.split()]
        whole += texts if is_figure else " ".join(texts).split()
        least.append(_CELL + _LETTER * min(max(map(len, whole), default=1), 24))
        most.append(max(least[-1], _CELL + _LETTER * max(map(len, [head, *texts]))))
    share = min(max(_TEXT_WIDTH - sum(least), 0) / (sum(most) - sum(least) or 1), 1)
    widths = [low + share * (high - low) for low, high in zip(least, most, strict=True)]
    return [width * _TEXT_WIDTH / sum(widths) for width in widths]


def _grid(document: Any, head: Cells, body: Rows, foot: Rows, right: Sequence[bool]) -> None:
    """Ruled as in a journal. A row that is short of cells has its last one run to the end."""
    table, rows = document.add_table(0, len(head)), [head, *body, *foot]
    for column, width in zip(table.columns, _widths(rows, right), strict=True):
        column.width = Mm(width)
    for i, texts in enumerate(rows):
        cells, element = table.add_row().cells, document.element.body.tbl_lst[-1][-1]
        for tag in ("cantSplit", "tblHeader")[: 1 if i else 2]:
            _element(element.get_or_add_trPr(), tag)
        if len(texts) < len(cells):
            cells[len(texts) - 1].merge(cells[-1])
        for cell, part, text, is_right in zip(cells, element.tc_lst, texts, right, strict=False):
            (paragraph,) = cell.paragraphs
            paragraph.style = "Table Text"
            paragraph.add_run(_safe(text)).bold = not i or None
            paragraph.paragraph_format.keep_with_next = len(rows) < 25 or not i
            if is_right and len(texts) == len(cells):
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            borders = _element(part.get_or_add_tcPr(), "tcBorders")
            for side in ["top"] * (not i) + ["bottom"] * (i in (0, len(body), len(rows) - 1)):
                _element(borders, side, val="single", sz="6", color="000000")


def _saved(document: Any) -> bytes:
    document.save(out := io.BytesIO())
    return out.getvalue()


def table_docx(head: Cells, body: Rows, foot: Rows, right: Sequence[bool]) -> bytes:
    _grid(document := _blank(""), head, body, foot, right)
    return _saved(document)


def _cells(columns: Sequence[Column], row: Row) -> list[str]:
    """The two ends of an interval share a cell."""
    cells: list[str] = []
    for column in columns[:1] if row.remark else columns:
        text, _ = column.cell(row)
        if column.name != "high":
            cells.append(text)
        elif text != MISSING:
            cells[-1] += f" to {text}"
    cells[0] = "▸ " * row.marked + "\u2003" * bool(row.group) + cells[0].removeprefix(row.prefix)
    return [*cells, row.remark] if row.remark else cells


class _Writer:
    def __init__(self, document: Any) -> None:
        self.document, self.numbers = document, Counter[str]()

    def paragraph(self, item: b.Paragraph, style: str | None = None) -> None:
        style = _SMALL if item.style in ("aside", "command") else style
        written = self.document.add_paragraph(style=style)
        for span in (span for span in item.spans if span.style != "evidence"):
            if span.style == "detail":
                written = self.document.add_paragraph(style="List Continue")
            is_bold = span.style == "strong" or item.style == "alarm"
            written.add_run(_safe(span.text)).bold = is_bold or None

    def caption(self, kind: str, text: str) -> None:
        self.numbers[kind] += 1
        written = self.document.add_paragraph(f"{kind} ", "Caption")
        _field(written, f"SEQ {kind}", str(self.numbers[kind]))
        written.add_run(f". {_safe(text)}")
        written.paragraph_format.keep_with_next = True

    def table(self, item: Table) -> None:
        (printed, rest), body, group = item.on_paper, list[Cells](), ""
        for row in item.rows[:printed]:
            body += [[row.group]] if row.group not in ("", group) else []
            body.append(_cells(item.columns, row))
            group = row.group
        columns = [column for column in item.columns if column.name != "high"]
        head = [column.group if column.name == "low" else column.heading for column in columns]
        self.caption("Table", item.caption)
        _grid(self.document, head, body, [], [column.style == "number" for column in columns])
        self.document.add_paragraph(_safe(f"{rest} {item.footnote}".strip()), _SMALL)

    def chart(self, item: Any) -> None:
        self.caption("Figure", item.title)
        image = io.BytesIO(item.file("png", captioned=False))
        written = self.document.add_paragraph()
        written.paragraph_format.keep_with_next = True
        (run := written.add_run()).add_picture(image, Inches(_CHART_WIDTH))
        run.element.xpath(".//wp:docPr")[0].set("descr", _safe(item.alternative))
        self.document.add_paragraph(_safe(item.how_to_read), _SMALL)

    def entry(self, item: b.Entry) -> None:
        match item.blocks:
            case [b.Paragraph(text)]:
                self.paragraph(b.Paragraph(text, item.label.text))
            case blocks:  # the answer comes before its chart
                self.document.add_heading(item.label.text, 2)
                self.blocks(sorted(blocks, key=lambda block: block.kind == "chart"))

    def blocks(self, blocks: Iterable[b.Block]) -> None:
        for block in blocks:
            match block:
                case b.Paragraph(style=style) if style != "ahead":
                    self.paragraph(block)
                case b.Heading(text):
                    self.document.add_heading(_safe(text), 2)
                case b.Bullets(items, style):
                    for item in items:
                        self.paragraph(item, None if style == "references" else "List Bullet")
                case b.Fold(label, inner, printed=True):
                    heading = [] if isinstance(inner[0], Table) else [b.Heading(label)]
                    self.blocks([*heading, *inner])
                case b.Charts(inner):
                    self.blocks(inner)
                case b.Entries(entries):
                    for entry in entries:
                        self.entry(entry)
                case Table():
                    self.table(block)
                case _ if block.kind == "chart":
                    self.chart(block)


def report_docx(results: Results, title: str | None, sections: Sequence[str]) -> bytes:
    from inferreg.report.document import document  # which loads matplotlib

    parts, title = document(results, sections), title or results.title
    writer = _Writer(written := _blank(title))
    (footer,) = written.sections[0].footer.paragraphs
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _field(footer, "PAGE", "1")
    written.add_heading(_safe(title), 0)
    written.add_paragraph(_safe(f"{results.formula} on {results.data.label}"), _SMALL)
    written.add_heading("Summary", 1)
    writer.blocks(parts.summary.blocks)
    for section in (section for section in parts.sections.values() if section.is_printed):
        written.add_heading(section.title, 1)
        writer.blocks(b.not_empty([b.Paragraph(section.conclusion), *section.blocks]))
    return _saved(written)
