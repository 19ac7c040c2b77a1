# Start Redis on a Unix socket, store some scores and save them to disk.
# needs: redis-server
set -euo pipefail
redis-server --port 0 --unixsocket redis.sock >&2 &
for _ in {1..100}; do [[ -S redis.sock ]] || sleep 0.1; done
redis-cli -s redis.sock <<'COMMANDS'
ZADD scores 30 ada 10 bo 20 cy
ZREVRANGE scores 0 1 WITHSCORES
EVAL "return redis.call('ZCARD', 'scores') * 2" 0
SAVE
COMMANDS
redis-cli -s redis.sock shutdown
wait $!
redis-check-rdb dump.rdb | grep 'keys read'
