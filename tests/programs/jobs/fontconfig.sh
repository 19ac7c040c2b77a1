# Ask which fonts stand for the usual names, and how they are to be drawn.
# needs: fontconfig fonts-dejavu-core
# quick
set -euo pipefail
for name in serif sans-serif monospace Arial 'Times New Roman' Calibri emoji :lang=el; do
  fc-match --format '%{file} %{hintstyle} %{rgba} %{lcdfilter}\n' "$name"
done
fc-list --format '%{file}\n' | sort
