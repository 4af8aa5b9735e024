# The sidecar's settings, the same on every host.
store: zk://zk1,zk2,zk3/prod
group: billing
# The load balancer asks this port who is active.
http: 0.0.0.0:8008
# The service connects to this one. That connection is its health check too.
sidecar: 127.0.0.1:8009
# Longer than one invoice takes to send. A takeover from a frozen service can wait this long for its holds.
stop-timeout: 10s
