# Tell the types of files from their contents, and from their names.
# needs: file media-types python3
set -euo pipefail
echo 'naïve text' >plain
echo '{"a": [1]}' >record
gzip -n <plain >packed
file plain record packed
file --mime --dereference packed /bin/sh
/usr/bin/python3 -c 'import mimetypes; print([mimetypes.guess_type(f"a.{e}")[0] for e in ("docx", "odt", "flac")])'
