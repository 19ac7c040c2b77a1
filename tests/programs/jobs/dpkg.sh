# Ask the package database what is installed and which package owns a file.
# needs: dpkg
# quick
set -euo pipefail
dpkg -l bash coreutils
dpkg -S /usr/bin/env
dpkg -L sed | sha256sum
dpkg --print-architecture
