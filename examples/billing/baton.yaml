# The sidecar's settings, the same on every host.
store: zk://zk1,zk2,zk3/prod
group: billing
# The load balancer asks this port who is active.
http: 0.0.0.0:8008
health-http: http://127.0.0.1:8080/health
# Longer than the longest job.
stop-timeout: 20s
# After a crash, put back the rows that the last holder was working on. psql finds
# the database by PGHOST, PGUSER and the like.
on-active: |
  [ "$BATON_PREVIOUS_CLEAN" = true ] ||
    psql -qc "UPDATE invoices SET state = 'new' WHERE state = 'sending'"
