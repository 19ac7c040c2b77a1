# Typeset with LuaLaTeX, which first builds a font index in a writable cache.
# needs: texlive-luatex texlive-latex-base lmodern poppler-utils
set -euo pipefail
cat >note.tex <<'TEX'
\documentclass{article}
\begin{document}
Café: \directlua{tex.print(12 * 12)} cups.
\end{document}
TEX
lualatex -interaction=nonstopmode -halt-on-error note.tex >&2
pdftotext note.pdf -
pdftoppm -r 50 -gray note.pdf | sha256sum
