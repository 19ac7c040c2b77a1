# Merge, rotate, encrypt and decrypt PDFs with qpdf.
# needs: qpdf librsvg2-bin poppler-utils fonts-dejavu-core
set -euo pipefail
for word in first second; do
  echo "<svg xmlns='http://www.w3.org/2000/svg' width='200' height='50'><text y='30'>$word</text></svg>" |
    rsvg-convert --format pdf >"$word.pdf"
done
qpdf --empty --pages second.pdf first.pdf -- --rotate=90:2 both.pdf
qpdf --encrypt reader owner 256 -- both.pdf locked.pdf
qpdf --password=reader --decrypt locked.pdf open.pdf
qpdf --check open.pdf
pdftotext open.pdf -
