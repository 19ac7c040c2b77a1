# Lay out a graph with Graphviz, where the size of each box depends on the font.
# needs: graphviz fonts-dejavu-core
set -euo pipefail
echo 'digraph { node [shape=box]; Order -> Packing -> "Shipping – north"; Order -> Invoice }' >flow.dot
dot -Tplain flow.dot
dot -Tpng flow.dot | sha256sum
