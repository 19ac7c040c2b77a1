# Draw an SVG that has text in two font families.
# needs: librsvg2-bin fonts-dejavu-core
set -euo pipefail
cat >badge.svg <<'SVG'
<svg xmlns="http://www.w3.org/2000/svg" width="160" height="60">
  <rect width="160" height="60" rx="8" fill="teal"/>
  <text x="8" y="24" font-family="Helvetica">Build</text>
  <text x="8" y="48" font-family="monospace">passing ✓</text>
</svg>
SVG
rsvg-convert badge.svg | sha256sum
