# Typeset Unicode text with XeLaTeX, in a font that fontconfig finds by name.
# needs: texlive-xetex lmodern fonts-dejavu-core poppler-utils
set -euo pipefail
cat >note.tex <<'TEX'
\documentclass{article}
\usepackage{fontspec}
\setmainfont{DejaVu Serif}
\begin{document}
Grüße, Καλημέρα, \textsf{and a line in Latin Modern}.
\end{document}
TEX
xelatex -interaction=nonstopmode -halt-on-error note.tex >&2
pdftotext note.pdf -
pdfinfo note.pdf | grep 'Page size'
pdftoppm -r 50 -gray note.pdf | sha256sum
