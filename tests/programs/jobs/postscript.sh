# Turn PostScript that names the standard fonts into a PDF on the default paper.
# needs: ghostscript poppler-utils
set -euo pipefail
cat >fonts.ps <<'PS'
%!PS
/Times-Roman 18 selectfont 72 700 moveto (Serif line) show
/Helvetica-Bold 18 selectfont 72 670 moveto (Bold line) show
/DejaVuSans 18 selectfont 72 640 moveto (System font) show
showpage
PS
ps2pdf fonts.ps
pdfinfo fonts.pdf | grep 'Page size'
pdffonts fonts.pdf
pdftoppm -r 50 -gray fonts.pdf | sha256sum
