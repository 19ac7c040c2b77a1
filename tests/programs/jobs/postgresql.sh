# Make a PostgreSQL cluster, and query it over a Unix socket in the working directory.
# needs: postgresql
set -euo pipefail
programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
"$programs/initdb" --no-sync --auth trust --username clerk data >&2
"$programs/pg_ctl" -D data -o "-c listen_addresses= -k $PWD" start >&2
trap '"$programs/pg_ctl" -D data stop >&2' EXIT
psql -h "$PWD" -U clerk -v ON_ERROR_STOP=1 postgres <<'SQL'
CREATE TABLE numbers AS SELECT generate_series(1, 1000) AS n;
SELECT n % 3 AS rest, sum(n) FROM numbers GROUP BY 1 ORDER BY 1;
SELECT to_tsvector('english', 'The ships were sailing');
SELECT timestamptz '2021-07-01 12:00Z' AT TIME ZONE 'Asia/Kolkata';
SHOW timezone;
SHOW dynamic_shared_memory_type;
SELECT count(*) FROM pg_collation;
SQL
