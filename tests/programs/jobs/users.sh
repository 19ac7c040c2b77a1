# Look up the superuser and the other accounts that own the system's files.
# needs: python3
# quick
set -euo pipefail
id -nu 0
getent group 0 | cut -d: -f1,3
/usr/bin/python3 -c 'import os, pwd; print(pwd.getpwuid(0).pw_name, os.path.expanduser("~root"))'
echo text >note
tar -cf notes.tar --owner root --group root --mtime @0 note
tar -tvf notes.tar --numeric-owner
