# Describe the processor and its topology.
# needs: util-linux
# quick
set -euo pipefail
lscpu | grep -E '^ *(Architecture|Model name|Thread\(s\) per core|L1d)'
lscpu --parse=cpu,core,socket | grep -m1 '^[0-9]'
