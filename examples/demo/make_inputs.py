"""Writes the two documents that the demo uploads. Their figures are made up."""

import docx
import openpyxl

book = openpyxl.Workbook()
sheet = book.worksheets[0]
sheet.append(["region", "quarter", "revenue"])
for number, region in enumerate(["North", "South", "East", "West"], 1):
    for quarter in range(1, 5):
        sheet.append([region, f"Q{quarter}", 1000 * number + 170 * quarter * (5 - number)])
book.save("sales.xlsx")

brief = docx.Document()
brief.add_heading("Sales report", 0)
brief.add_paragraph("This report sums up the year's revenue by region. The figures are samples.")
brief.save("brief.docx")
