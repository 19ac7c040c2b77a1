"""What the recorded script runs in the sandbox: it turns the uploads into report.docx."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import docx
import pandas


def read_csv(path: Path) -> tuple[Any, str]:
    """The cells as text, and the decimal mark that the file uses."""
    text = re.sub(r"\Asep=.\n", "", path.read_text("utf-8-sig"))
    separator = max(";\t|,", key=lambda mark: sum(mark in line for line in text.splitlines()))
    rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
    text = " ".join(cell for row in rows for cell in row[1:])
    # Three digits after a mark may be thousands, unless a lone zero is before it.
    fraction = r"\d[{0}](?:\d\d?|\d{{4,}})(?![\d.,])|\b0[{0}]\d"
    commas, points = (len(re.findall(fraction.format(mark), text)) for mark in ",.")
    has_commas = commas > points or (separator == ";" and not points)
    return pandas.DataFrame(rows), "," if has_commas else "."


def as_number(cell: Any, decimal: str) -> float:
    thousands = "." if decimal == "," else ","
    digits = re.sub(rf"(?<=\d)[{thousands}\s](?=\d{{3}}\b)", "", str(cell))
    return float(re.sub("[$€£¥]", "", digits).replace(decimal, "."))


def totals_of(cells: Any, decimal: str) -> tuple[Any, list[str]]:
    """The sums for each value of the first column, and the columns that are not all numbers."""
    cells = cells.fillna("").astype(str).apply(lambda column: column.str.strip())
    cells = cells.mask(cells.isin(["", "-", "N/A", "n/a", "#N/A"]))
    cells = cells.dropna(how="all").dropna(how="all", axis=1)
    if len(cells.columns) < 2:
        raise ValueError("it has fewer than two columns")
    header = cells.iloc[:, 1:].dropna(how="all").index[0]  # A title fills only the first column.
    names, rows = cells.loc[header].fillna("(no name)").astype(str), cells.loc[header + 1 :]
    numbers, others = [], []
    for column in rows.columns[1:]:
        try:
            values = rows[column].dropna().map(lambda cell: as_number(cell, decimal))
        except ValueError:
            values = None
        if values is not None and len(values):
            numbers.append(values.rename(names[column]))
        else:
            others.append(names[column])
    if not numbers:
        raise ValueError("it has no column of numbers beside its first column")
    labels = rows.iloc[:, 0].fillna("(blank)").astype(str).rename(names.iloc[0])
    return pandas.concat(numbers, axis=1).groupby(labels).sum(), others


def add_figures(report: Any, title: str, cells: Any, decimal: str = ".") -> None:
    totals, others = totals_of(cells, decimal)
    totals, all_rows = totals.head(30), len(totals)
    chart = f"chart-{title}.png"
    axes = totals.plot.bar(rot=0 if all_rows < 7 else 90, figsize=(6, 3))
    axes.figure.tight_layout()
    axes.figure.savefig(chart, dpi=130)
    report.add_heading(title + (" (the first 30 rows)" if all_rows > 30 else ""))
    for label, row in totals.iterrows():
        figures = ", ".join(f"{name} {value:,.12g}" for name, value in row.items())
        report.add_paragraph(f"{label}: {figures}", style="List Bullet")
    if others:
        report.add_paragraph(
            f"Not added up, because they are not all numbers: {', '.join(others)}."
        )
    report.add_picture(chart)
    print(totals)


def add_text(report: Any, path: Path) -> None:
    """The XML has all the text in order, with that of tables, forms and tracked insertions."""
    paragraphs = docx.Document(str(path)).element.xpath("//w:p")
    report.add_heading(path.name)
    for paragraph in paragraphs:
        pieces = paragraph.xpath(".//w:t | .//w:r/w:tab | .//w:br")
        report.add_paragraph("".join(piece.text or " " for piece in pieces))


def parts_of(path: Path) -> dict[str, Callable[[Any], None]]:
    """For each part of a file, its title and what adds it to a report."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".xlsx", ".docx"):
        raise ValueError("it is not a .csv, .xlsx or .docx file")
    if not path.read_bytes().strip():
        raise ValueError("it is empty")
    if kind == ".docx":
        return {path.name: partial(add_text, path=path)}
    if kind == ".csv":
        return {path.name: lambda report: add_figures(report, path.name, *read_csv(path))}
    sheets = pandas.read_excel(path, header=None, sheet_name=None)
    titles = {name: f"{path.name}, {name}" if len(sheets) > 1 else path.name for name in sheets}
    return {
        titles[name]: partial(add_figures, title=titles[name], cells=cells)
        for name, cells in sheets.items()
    }


@contextmanager
def leaving_out(report: Any, title: str) -> Iterator[None]:
    """One part that cannot be read must not cost the others."""
    try:
        yield
    except Exception as error:
        is_encoding = isinstance(error, UnicodeDecodeError)
        reason = 'it is not UTF-8, so save it as "CSV UTF-8"' if is_encoding else error
        print(note := f"{title} is left out: {reason}")
        report.add_paragraph(note)


def main() -> None:
    report, used = docx.Document(), 0
    report.add_heading("Summary of your files", 0)
    report.add_paragraph("Each column of numbers is added up, for each value in the first column.")
    for path in sorted(Path("uploads").iterdir()):
        with leaving_out(report, path.name):
            for title, add_to in parts_of(path).items():
                with leaving_out(report, title):
                    add_to(report)
                    used += 1
    if not used:
        sys.exit("There is nothing to report on. Upload a spreadsheet or a Word file.")
    report.save("report.docx")


if __name__ == "__main__":
    main()
