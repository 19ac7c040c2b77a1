# Rewrite a PDF that has embedded CID fonts with Ghostscript, then read it and draw it.
# needs: ghostscript weasyprint poppler-utils fonts-dejavu-core
# quick
set -euo pipefail
echo '<meta charset="utf-8"><h2>Invoice 7310</h2><p style="font-family: monospace">Payable in Zürich</p>' >invoice.html
/usr/bin/weasyprint invoice.html invoice.pdf
gs -q -sDEVICE=pdfwrite -dPDFSETTINGS=/screen -o small.pdf invoice.pdf
pdftotext small.pdf - | grep -A2 'Invoice 7310'
# A subset of a font gets a random prefix.
pdffonts small.pdf | sed 's/^[A-Z]*+//'
gs -q -sDEVICE=pgmraw -r50 -o - invoice.pdf | sha256sum
