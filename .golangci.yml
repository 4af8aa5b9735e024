version: "2"
run:
  build-tags: [bench, browser, clients, cluster, failover, interop, soak]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    depguard:
      rules:
        # Leaves.
        leaves:
          list-mode: lax
          files: ["${base-path}/internal/format/*", "${base-path}/internal/support/**", "${base-path}/internal/store/storeurl/*", "${base-path}/internal/cronexpr/*", "${base-path}/internal/supervisor/proc/*", "${base-path}/internal/role/health/*", "!$test"]
          deny: &others
            - pkg: github.com/baton-ha/baton
              desc: imports go down only; see docs/architecture.md
          allow:
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/store/storeurl
        # The store contract, and the ZooKeeper client with its Kerberos.
        contracts:
          list-mode: lax
          files: ["${base-path}/internal/store/*.go", "${base-path}/internal/zk/**", "${base-path}/kerberos/*", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/store/storeurl
            - github.com/baton-ha/baton/internal/zk/
        # The pure machines. Of package store they use only the errors.
        machines:
          list-mode: lax
          files: ["${base-path}/internal/election/*", "${base-path}/internal/role/*.go", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/election$
            - github.com/baton-ha/baton/internal/store$
        # The drivers, and what is written once over them, know no election.
        drivers:
          list-mode: lax
          files: ["${base-path}/internal/store/{file,kv,mem,zk}store/*", "${base-path}/stores/**", "${base-path}/internal/group/*", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/store$
            - github.com/baton-ha/baton/internal/store/storeurl
            - github.com/baton-ha/baton/internal/store/kvstore
            - github.com/baton-ha/baton/internal/kubeclient
            - github.com/baton-ha/baton/internal/zk
        # The root package.
        root:
          list-mode: lax
          files: ["${base-path}/*.go", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/election
            - github.com/baton-ha/baton/internal/group
            - github.com/baton-ha/baton/internal/role$
            - github.com/baton-ha/baton/internal/role/health
            - github.com/baton-ha/baton/internal/store$
            - github.com/baton-ha/baton/internal/store/storeurl
            - github.com/baton-ha/baton/internal/store/filestore
            - github.com/baton-ha/baton/internal/store/zkstore
        # What reaches a store without a member: the guard, the tasks' nodes and the toolkit.
        guard:
          list-mode: lax
          files: ["${base-path}/internal/supervisor/guard/*", "${base-path}/internal/queue/*", "${base-path}/zookeeper/*", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/election
            - github.com/baton-ha/baton/internal/group
            - github.com/baton-ha/baton/internal/store$
            - github.com/baton-ha/baton/internal/store/storeurl
            - github.com/baton-ha/baton/internal/store/zkstore
            - github.com/baton-ha/baton/internal/supervisor/proc
            - github.com/baton-ha/baton/internal/zk
            - github.com/baton-ha/baton/zookeeper
        # Features use the public API.
        features:
          list-mode: lax
          files: ["${base-path}/{cron,tasks,batonhttp,fence}/**", "${base-path}/internal/memberhttp/*", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton$
            - github.com/baton-ha/baton/fence
            - github.com/baton-ha/baton/zookeeper
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/cronexpr
            - github.com/baton-ha/baton/internal/memberhttp
            - github.com/baton-ha/baton/internal/queue
        # So does the supervisor.
        supervisor:
          list-mode: lax
          files: ["${base-path}/internal/supervisor/*.go", "${base-path}/internal/role/{shell,floatingip,podlabel,postgres}/**", "!$test"]
          deny: *others
          allow:
            - github.com/baton-ha/baton$
            - github.com/baton-ha/baton/zookeeper
            - github.com/baton-ha/baton/internal/format
            - github.com/baton-ha/baton/internal/support
            - github.com/baton-ha/baton/internal/store/storeurl
            - github.com/baton-ha/baton/internal/store$
            - github.com/baton-ha/baton/internal/kubeclient
            - github.com/baton-ha/baton/internal/role
            - github.com/baton-ha/baton/internal/supervisor/
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/baton-ha/baton]
