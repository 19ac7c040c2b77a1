"""What the recorded script runs in the sandbox: it turns the uploads into report.docx."""

import csv
import io
import re
import sys
from pathlib import Path
from typing import Any

import docx
import pandas


def read_csv(path: Path) -> tuple[Any, str]:
    """The cells as text, and the decimal mark that the file uses."""
    text = re.sub(r"\Asep=.\n", "", path.read_text("utf-8-sig", errors="replace"))
    separator = max(";\t|,", key=lambda mark: sum(mark in line for line in text.splitlines()))
    commas, points = (len(re.findall(rf"\d[{mark}]\d\d?(?![\d.,])", text)) for mark in ",.")
    has_commas = separator != "," and (commas > points or (separator == ";" and not points))
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return pandas.DataFrame(rows), "," if has_commas else "."


def as_number(cell: Any, decimal: str) -> float:
    thousands = "." if decimal == "," else ","
    digits = re.sub(rf"(?<=\d)[{thousands}\s](?=\d{{3}}\b)", "", str(cell))
    return float(digits.replace(decimal, "."))


def read_totals(path: Path) -> tuple[Any, list[str]]:
    """The sums for each value of the first column, and the columns that are not all numbers."""
    is_csv = path.suffix.lower() == ".csv"
    cells, decimal = read_csv(path) if is_csv else (pandas.read_excel(path, header=None), ".")
    cells = cells.replace(r"^\s+|\s+$", "", regex=True)
    cells = cells.mask(cells == "").dropna(how="all").dropna(how="all", axis=1)
    if cells.empty:
        raise ValueError("it is empty")
    # A title above the table does not reach the last of its well-filled columns.
    header = cells.loc[:, cells.count() * 2 > cells.count().max()].iloc[:, -1].first_valid_index()
    names, rows = cells.loc[header].fillna("(no name)").astype(str), cells.loc[header + 1 :]
    numbers, others = [], []
    for column in rows.columns[1:]:
        try:
            values = rows[column].dropna().map(lambda cell: as_number(cell, decimal))
            numbers.append(values.rename(names[column]))
        except ValueError:
            others.append(names[column])
    if not numbers or rows.empty:
        raise ValueError("it has no column of numbers beside its first column")
    labels = rows.iloc[:, 0].fillna("(blank)").astype(str).rename(names.iloc[0])
    return pandas.concat(numbers, axis=1).groupby(labels).sum(), others


def add_figures(report: Any, path: Path) -> None:
    totals, others = read_totals(path)
    totals, all_rows = totals.head(30), len(totals)
    chart = f"chart-{path.name}.png"
    axes = totals.plot.bar(rot=0 if all_rows < 7 else 90, figsize=(6, 3))
    axes.figure.tight_layout()
    axes.figure.savefig(chart, dpi=130)
    report.add_heading(path.name + (" (the first 30 rows)" if all_rows > 30 else ""))
    for label, row in totals.iterrows():
        figures = ", ".join(f"{name} {value:,.12g}" for name, value in row.items())
        report.add_paragraph(f"{label}: {figures}", style="List Bullet")
    if others:
        report.add_paragraph(f"Not added up, because they hold text: {', '.join(others)}.")
    report.add_picture(chart)
    print(totals)


def add_text(report: Any, path: Path) -> None:
    document = docx.Document(str(path))
    rows = [" | ".join(cell.text for cell in row.cells) for t in document.tables for row in t.rows]
    report.add_heading(path.name)
    for text in [paragraph.text for paragraph in document.paragraphs] + rows:
        report.add_paragraph(text)


def main() -> None:
    readers = {".csv": add_figures, ".xlsx": add_figures, ".docx": add_text}
    report, used = docx.Document(), 0
    report.add_heading("Summary of your files", 0)
    for path in sorted(Path("uploads").iterdir()):
        try:
            if path.suffix.lower() not in readers:
                raise ValueError("it is not a .csv, .xlsx or .docx file")
            if not path.read_bytes().strip():
                raise ValueError("it is empty")
            readers[path.suffix.lower()](report, path)
            used += 1
        except Exception as error:
            print(f"{path.name} is left out: {error}")
    if not used:
        sys.exit("There is nothing to report on. Upload a spreadsheet or a Word file.")
    report.save("report.docx")


if __name__ == "__main__":
    main()
