# A sidecar for each of three Redis servers. Give each its --store, --id and --advertise HOST:PORT.
group: cache
lease: 2s

# A server that has just restarted fails this, so that it cannot keep the role without its data.
health-cmd: redis-cli -p "${REDIS_PORT:-6379}" info server | awk -F':' '/^uptime_in_seconds/ { up = $2 + 0 } END { exit up < 2 }'
health-interval: 250ms

progress-cmd: redis-cli -p "${REDIS_PORT:-6379}" info replication | sed -n 's/^master_repl_offset://p'
on-active: redis-cli -p "${REDIS_PORT:-6379}" -e replicaof no one
on-standby: redis-cli -p "${REDIS_PORT:-6379}" -e replicaof 127.0.0.1 0
on-follow: redis-cli -p "${REDIS_PORT:-6379}" -e replicaof "${BATON_ACTIVE_ADDRESS%:*}" "${BATON_ACTIVE_ADDRESS##*:}"
