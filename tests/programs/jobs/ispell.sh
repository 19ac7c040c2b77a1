# Check spelling with the default dictionary, which is at the end of a chain of generated symlinks.
# needs: ispell iamerican
set -euo pipefail
echo 'The harbor is shalow' | ispell -a | tail -n +2
