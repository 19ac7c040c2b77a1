# Find misspelt words and suggest corrections with Aspell.
# needs: aspell aspell-en
# quick
set -euo pipefail
aspell dicts
echo 'We recieve the colour samples tomorow.' | aspell --lang=en_US list
echo 'seperate' | aspell --lang=en_GB pipe
