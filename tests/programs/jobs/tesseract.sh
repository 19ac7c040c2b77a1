# Draw a line of text, and read it back with Tesseract.
# needs: tesseract-ocr imagemagick fonts-dejavu-core
set -euo pipefail
/usr/bin/convert -font DejaVu-Sans -pointsize 36 label:'Receipt number 5821' -bordercolor white -border 20 scan.png
tesseract --list-langs
tesseract scan.png - | grep 'Receipt number 5821'
