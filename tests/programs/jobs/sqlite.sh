# Import a CSV file into SQLite, and run a window query and a full-text search.
# needs: sqlite3
set -euo pipefail
printf '%s\n' item,cost 'green tea,4' 'black tea,3' coffee,5 >costs.csv
sqlite3 shop.db <<'SQL'
.bail on
PRAGMA journal_mode = WAL;
.import --csv costs.csv costs
SELECT item, sum(cost) OVER (ORDER BY item) FROM costs;
CREATE VIRTUAL TABLE search USING fts5(item);
INSERT INTO search SELECT item FROM costs;
SELECT item FROM search('tea') ORDER BY item;
SQL
