# Each scheduled time starts once, in one of the pods. The image must hold baton, /bin/sh and the jobs.
# Tested against a real API server, but with no kubelet. See docs/guides/kubernetes.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
  - {kind: ServiceAccount, name: nightly}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nightly-crontab
data:
  crontab: |
    BATON_NAME=report
    30 2 * * * /opt/nightly/report
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nightly
spec:
  replicas: 2
  selector:
    matchLabels: {app: nightly}
  template:
    metadata:
      labels: {app: nightly}
    spec:
      serviceAccountName: nightly
      # Above the stop timeout.
      terminationGracePeriodSeconds: 30
      # A Service named baton would set BATON_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: nightly}
      containers:
        - name: nightly
          image: nightly-with-baton
          command: [baton, cron, run, --crontab, /etc/baton/crontab]
          env:
            - {name: BATON_STORE, value: "kubernetes://"}
            - {name: BATON_GROUP, value: nightly}
            - {name: BATON_HTTP, value: ":8008"}
            - {name: BATON_STOP_TIMEOUT, value: 20s}
            - {name: BATON_LOG_FORMAT, value: json}
          ports:
            - {name: baton, containerPort: 8008}
          # Not /active: a rolling update would wait for ever on a standby.
          readinessProbe:
            httpGet: {path: /ready, port: baton}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: crontab, mountPath: /etc/baton, readOnly: true}
      volumes:
        - name: crontab
          configMap: {name: nightly-crontab}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nightly
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nightly}
