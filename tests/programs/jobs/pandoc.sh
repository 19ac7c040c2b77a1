# Take Markdown through a Word file and back with pandoc.
# needs: pandoc
set -euo pipefail
cat >plan.md <<'MD'
# Plan

A *naïve* estimate.[^1]

| Step | Days |
|------|-----:|
| Dig  |    3 |

[^1]: Weather permitting.
MD
pandoc plan.md -o plan.docx
pandoc plan.docx -t gfm
pandoc plan.md --standalone --metadata title=Plan -t html | sha256sum
