# Group records and format dates with jq.
# needs: jq tzdata
set -euo pipefail
echo '[{"to":"Oslo","kg":2,"at":0},{"to":"Lima","kg":5,"at":86400},{"to":"Oslo","kg":4,"at":1e9}]' |
  TZ=America/Lima jq -c 'group_by(.to)[] |
    {to: .[0].to, kg: map(.kg) | add, last: map(.at) | max | strflocaltime("%F %R")}'
