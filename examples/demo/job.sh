#!/bin/sh
# The document job: turns uploads/sales.xlsx and uploads/brief.docx into report.pdf.
set -eu
/usr/bin/python3 - <<'PY'
import docx, pandas

totals = pandas.read_excel("uploads/sales.xlsx", engine="openpyxl").groupby("region").revenue.sum()
totals.plot.bar(rot=0, figsize=(6, 3), xlabel="").figure.savefig("chart.png", dpi=150)

report = docx.Document("uploads/brief.docx")
for region, revenue in totals.items():
    report.add_paragraph(f"{region}: {revenue:,}", style="List Bullet")
report.add_paragraph(f"Total: {totals.sum():,}")
report.add_picture("chart.png", width=docx.shared.Inches(6))
report.save("report.docx")
PY
soffice --headless --convert-to pdf report.docx >/dev/null 2>&1
pdftotext report.pdf - | grep Total
