# Copy this to /etc/baton/GROUP.yaml. Each key but mode is a flag of baton task worker.
mode: task-worker
store: zk://zk1,zk2,zk3/prod
group: thumbs
concurrency: 4
command: [/opt/thumbs/thumbnail]
