# Give a scanned page a text layer and make it PDF/A with OCRmyPDF.
# needs: ocrmypdf imagemagick poppler-utils fonts-dejavu-core
set -euo pipefail
/usr/bin/convert -font DejaVu-Sans -pointsize 36 label:'Delivery note 9034' -bordercolor white -border 40 \
  -alpha off scan.png
/usr/bin/ocrmypdf --quiet --image-dpi 150 --output-type pdfa scan.png scan.pdf
pdftotext scan.pdf - | grep 'Delivery note 9034'
pdffonts scan.pdf
