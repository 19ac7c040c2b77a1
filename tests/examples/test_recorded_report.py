"""The script that makes the document agent's report when there is no model."""

from pathlib import Path

import hutch

SCRIPT = Path(__file__).parents[2] / "examples/document_agent/make_report.py"
TABLES = {
    "plain.csv": "place,cost\nKöln,1234.5\nKöln,1\n",
    "thousands.csv": 'place,cost\nKöln,"1,234.5"\nKöln,1\n',
    "german.csv": "\ufeffsep=;\r\nplace;cost\r\nKöln;1.234,5\r\nKöln;1\r\n;\r\n",
    "french.csv": "place;cost\nKöln;1\u00a0234,5\nKöln;1\n",
    "tabs.csv": "place\tcost\nKöln\t1,234.5\n Köln \t1\n",
    "titled.csv": "Costs, 2024\n\nplace;cost;\nKöln;1234,5;\nKöln;1;\n",
    "money.csv": 'place,cost\nKöln,"$1,234.50"\nKöln,N/A\nKöln,$1\n',
    "fractions.csv": "place;cost\nKöln;0.125\nKöln;1235.375\n",
    "notes.csv": "place,cost,\nKöln,1234.5,a\nKöln,1,b\n",
    "no-corner.csv": ",cost\nKöln,1234.5\nKöln,1\n",
    "stray-note.csv": "place,cost\nKöln,1234.5\nKöln,1,ask about this\n",
}
OFFICE_FILES = """
import docx, openpyxl
book = openpyxl.Workbook()
for row in [["Costs"], ["place", "cost"], ["Bonn", 0.125]]:
    book.active.append(row)
second = book.create_sheet("Q2")
for row in [["place", "cost"], ["Bonn", 2]]:
    second.append(row)
book.save("book.xlsx")
letter = docx.Document()
letter.add_table(1, 1).cell(0, 0).text = "First"
paragraph = letter.add_paragraph("Pay ")
inserted = paragraph._p.makeelement(docx.oxml.ns.qn("w:ins"), {})
inserted.append(paragraph.add_run("500")._r)
paragraph._p.append(inserted)
letter.save("letter.docx")
"""


def test_tables_as_people_save_them_give_the_same_figures():
    with hutch.Session() as box:
        for name, text in TABLES.items():
            box.upload(text.encode(), name)
        box.upload(b"place,note\nA,b\n", "words.csv")
        box.upload("place;cost\nKöln;1\n".encode("cp1252"), "windows.csv")
        box.run("python3 -", stdin=OFFICE_FILES)
        for name in ("book.xlsx", "letter.docx"):
            box.upload(box.files.read(name), name)
        made = box.run("python3 -", stdin=SCRIPT.read_text())
        assert "words.csv is left out: it has no column of numbers" in made.stdout, made
        show = "import docx; print(*(p.text for p in docx.Document('report.docx').paragraphs))"
        report = box.run(["python3", "-c", show]).stdout
    for name in TABLES:
        assert f"{name} Köln: cost 1,235.5 " in report
    assert "Not added up, because they are not all numbers: (no name)." in report
    assert "Bonn: cost 0.125" in report and "book.xlsx, Q2 Bonn: cost 2" in report
    assert "First Pay 500" in report and "windows.csv is left out: it is not UTF-8" in report
