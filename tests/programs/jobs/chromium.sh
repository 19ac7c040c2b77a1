# Run a page's script in headless Chromium and print the page to a PDF.
# needs: chromium poppler-utils fonts-dejavu-core
# tolerates: network
# quick
set -euo pipefail
cat >sum.html <<'HTML'
<h1 style="font-family: sans-serif"></h1>
<script>document.querySelector("h1").append("Sum " + [3, 5, 8].reduce((a, b) => a + b))</script>
HTML
chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-sync \
  --disable-background-networking --disable-component-update --disable-domain-reliability \
  --host-resolver-rules='MAP * ~NOTFOUND' --no-pdf-header-footer \
  --print-to-pdf=sum.pdf "file://$PWD/sum.html" >&2
pdftotext sum.pdf - | grep 'Sum 16'
pdffonts sum.pdf
