# Validate and transform DocBook offline, with the DTD and the styles found through the XML catalog.
# needs: libxml2-utils xsltproc docbook-xml docbook-xsl
set -euo pipefail
cat >guide.xml <<'XML'
<?xml version="1.0"?>
<!DOCTYPE article PUBLIC "-//OASIS//DTD DocBook XML V4.5//EN"
  "http://www.oasis-open.org/docbook/xml/4.5/docbookx.dtd">
<article id="guide"><title>Guide</title><para>Caf&eacute; &mdash; open daily.</para></article>
XML
xmllint --nonet --valid --noent guide.xml 2>&1
xsltproc --nonet http://docbook.sourceforge.net/release/xsl/current/html/docbook.xsl guide.xml |
  iconv -f latin1
