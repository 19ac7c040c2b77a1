# Convert between time zones, and compile a locale and use it.
# needs: tzdata locales python3
# quick
set -euo pipefail
date -d @1600000000
TZ=Australia/Adelaide date -d @1600000000
/usr/bin/python3 -c 'import zoneinfo; print(len(zoneinfo.available_timezones()))'
locale -a
localedef -i de_DE -f ISO-8859-1 ./de_DE
LOCPATH=$PWD LC_ALL=de_DE date -u -d @1584000000 '+%A %B' | iconv -f latin1
