# Format a memo with groff, as text and as a PDF.
# needs: groff poppler-utils
set -euo pipefail
printf '%s\n' .TL 'Stock memo' .PP 'We hold \fB240\fP crates \(em enough for March.' >memo.ms
groff -ms -Tutf8 memo.ms | grep .
groff -ms -Tpdf memo.ms >memo.pdf
pdfinfo memo.pdf | grep 'Page size'
pdftoppm -r 50 -gray memo.pdf | sha256sum
