# Check spelling with Hunspell, and search the system's word list.
# needs: hunspell hunspell-en-us wamerican
set -euo pipefail
echo 'The comittee met on Wendesday.' | hunspell -d en_US -a
grep -c '^harbor' /usr/share/dict/words
