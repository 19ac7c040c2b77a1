# Convert HTML to a Word file and then to a PDF with LibreOffice.
# needs: libreoffice-writer poppler-utils fonts-dejavu-core
set -euo pipefail
echo '<meta charset="utf-8"><h1>Minutes</h1><p style="font-family: Calibri">Señor Ek paid 30 €.</p>' >minutes.html
soffice --headless --convert-to 'docx:MS Word 2007 XML' minutes.html >&2
soffice --headless --convert-to pdf minutes.docx >&2
pdftotext minutes.pdf -
pdffonts minutes.pdf
pdfinfo minutes.pdf | grep 'Page size'
pdftoppm -r 50 -gray minutes.pdf | sha256sum
