# Copy this to /etc/baton/GROUP.yaml, and run systemctl enable --now baton-postgres@GROUP.
# Each key is a flag of baton postgres. Put BATON_AUTH=user:password in /etc/baton/GROUP.env.
mode: postgres
store: zk://zk1,zk2,zk3/prod
group: db
data-dir: /var/lib/postgresql/db
# This host's own address.
listen: 10.0.0.1:5432
password-file: /etc/baton/db.password
http: 10.0.0.1:8008
