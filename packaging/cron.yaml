# Copy this to /etc/baton/GROUP.yaml. Each key but mode is a flag of baton cron run.
# After a change to the jobs, run systemctl reload baton@GROUP on each host.
mode: cron
store: zk://zk1,zk2,zk3/prod
group: nightly
# Files and folders.
crontab: [/etc/baton/nightly.d]
# How long running jobs get in a handover. See TimeoutStopSec in the unit before you raise it.
stop-timeout: 10s
