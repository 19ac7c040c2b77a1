# Print HTML with the generic font families and hyphenation to a PDF.
# needs: weasyprint poppler-utils fonts-dejavu-core
set -euo pipefail
cat >page.html <<'HTML'
<html lang="en"><meta charset="utf-8">
<p style="font-family: serif; width: 6em; hyphens: auto">Internationalization notwithstanding</p>
<p style="font-family: sans-serif">Total: 12 €</p>
<p style="font-family: Arial">A substituted font</p>
HTML
/usr/bin/weasyprint page.html page.pdf
pdftotext page.pdf -
pdffonts page.pdf
pdftoppm -r 50 -gray page.pdf | sha256sum
