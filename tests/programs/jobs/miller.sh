# Summarise a CSV file with Miller.
# needs: miller tzdata
set -euo pipefail
printf '%s\n' shop,sold,at north,3,1600000000 south,8,1610000000 north,6,1620000000 >sales.csv
mlr --icsv --opprint stats1 -a sum,mean -f sold -g shop sales.csv
# shellcheck disable=SC2016 # The dollar signs are Miller's.
mlr --icsv --ojson put '$at = sec2gmtdate($at) . " " . strftime_local($at, "%H:%M", "Europe/Oslo")' sales.csv
