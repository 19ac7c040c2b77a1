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
    "no-corner.csv": ",cost\nKöln,1234.5\nKöln,1\n",
    "stray-note.csv": "place,cost\nKöln,1234.5\nKöln,1,ask about this\n",
}


def test_tables_as_people_save_them_give_the_same_figures():
    with hutch.Session() as box:
        for name, text in TABLES.items():
            box.upload(text.encode(), name)
        box.upload(b"place,note\nA,b\n", "words.csv")
        made = box.run("python3 -", stdin=SCRIPT.read_text())
        assert "words.csv is left out: it has no column of numbers" in made.stdout, made
        show = "import docx; print(*(p.text for p in docx.Document('report.docx').paragraphs))"
        report = box.run(["python3", "-c", show]).stdout
    for name in TABLES:
        assert f"{name} Köln: cost 1,235.5 " in report
    assert "Not added up, because they hold text: (no name)." in report
