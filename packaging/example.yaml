# Copy this to /etc/baton/GROUP.yaml. Each key is a flag of baton run.
# For scheduled jobs see cron.yaml, and for tasks task-worker.yaml.
# Put BATON_AUTH=user:password in /etc/baton/GROUP.env.
store: zk://zk1,zk2,zk3/prod
# For a ZooKeeper that demands Kerberos:
# sasl: kerberos
# keytab: /etc/baton/billing.keytab
group: billing
lease: 10s
http: 127.0.0.1:8008
metadata:
  zone: a

# Leave the command out for a sidecar, which then needs a health check.
command: [/opt/billing/server, --port, 8080]
restart: true
health-http: http://127.0.0.1:8080/health
health-grace: 30s
