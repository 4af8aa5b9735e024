# Every pod runs baton, and one of them runs the worker. The image must hold both.
# Tested against a real API server, but with no kubelet. See docs/guides/kubernetes.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: billing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: billing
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
  name: billing
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: billing}
subjects:
  - {kind: ServiceAccount, name: billing}
---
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
      serviceAccountName: billing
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
            matchLabels: {app: billing}
      containers:
        - name: billing
          image: billing-with-baton
          command: [baton, run, --restart, --, /opt/billing/worker]
          env:
            - {name: BATON_STORE, value: "kubernetes://"}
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
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: billing
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: billing}
