# UNTESTED on a cluster. What it relies on is tested: baton as PID 1, /ready on a
# standby, and a handover on TERM.
#
# Every pod runs baton, and one of them runs the worker. Build an image that holds
# both; the static binary from make dist needs nothing else.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 3
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      # Above the stop timeout.
      terminationGracePeriodSeconds: 30
      # A Service named baton would set BATON_* variables.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: billing}
      containers:
        - name: billing
          image: billing-with-baton
          command: [baton, run, --restart, --, /opt/billing/worker]
          env:
            - {name: BATON_STORE, value: "zk://zookeeper-headless/prod"}
            - {name: BATON_GROUP, value: billing}
            - {name: BATON_HTTP, value: ":8008"}
            - {name: BATON_STOP_TIMEOUT, value: 20s}
            - {name: BATON_LOG_FORMAT, value: json}
          ports:
            - {name: baton, containerPort: 8008}
          # Not /active: a rolling update would wait for ever on a standby.
          readinessProbe:
            httpGet: {path: /ready, port: baton}
            periodSeconds: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: billing
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: billing}
