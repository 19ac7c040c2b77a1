# Render AsciiDoc as HTML and as a manual page.
# needs: asciidoctor
set -euo pipefail
cat >tally.adoc <<'DOC'
= tally(1)
:doctype: manpage
:reproducible:

== Name

tally - count the crates

== Synopsis

*tally* [_FILE_]...
DOC
asciidoctor -o - tally.adoc | sha256sum
asciidoctor -b manpage -o - tally.adoc
