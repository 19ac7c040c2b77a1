# Typeset text and a formula with pdfLaTeX.
# needs: texlive-latex-base poppler-utils
# quick
set -euo pipefail
cat >note.tex <<'TEX'
\documentclass{article}
\usepackage{amsmath}
\begin{document}
\section{Interest}
The balance after $n$ years is \[ B = P \left(1 + \frac{r}{100}\right)^n. \]
\end{document}
TEX
pdflatex -interaction=nonstopmode -halt-on-error note.tex >&2
pdftotext note.pdf -
pdffonts note.pdf
pdfinfo note.pdf | grep 'Page size'
