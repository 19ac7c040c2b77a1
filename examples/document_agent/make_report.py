"""What the recorded script runs in the sandbox: it turns the uploads into report.docx."""

import io
import re
import sys
from pathlib import Path
from typing import Any

import docx
import pandas


def read_csv(path: Path) -> Any:
    text = re.sub(r"\Asep=.\n", "", path.read_text("utf-8-sig", errors="replace"))
    separator = max(",;\t|", key=text.lstrip().partition("\n")[0].count)
    decimal = "," if separator != "," and re.search(r"\d,\d", text) else "."
    return pandas.read_csv(io.StringIO(text), sep=separator, decimal=decimal, on_bad_lines="error")


def add_figures(report: Any, path: Path) -> None:
    table = read_csv(path) if path.suffix.lower() == ".csv" else pandas.read_excel(path)
    totals = table.groupby(table.columns[0]).sum(numeric_only=True)
    if totals.empty:
        raise ValueError("it has no column of numbers")
    totals, all_rows = totals.head(30), len(totals)
    chart = f"chart-{path.name}.png"
    totals.plot.bar(rot=0, figsize=(6, 3)).figure.savefig(chart, dpi=130)
    report.add_heading(path.name + (" (the first 30 rows)" if all_rows > 30 else ""))
    for label, row in totals.iterrows():
        figures = ", ".join(f"{name} {value:,.12g}" for name, value in row.items())
        report.add_paragraph(f"{label}: {figures}", style="List Bullet")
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
