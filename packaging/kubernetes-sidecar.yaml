# The service runs in every pod, with baton beside it. The Service reaches only the active one.
# Tested against a real API server, but with no kubelet. See docs/guides/kubernetes.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: web
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  # For --label-pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: web
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web}
subjects:
  - {kind: ServiceAccount, name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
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
            matchLabels: {app: web}
      containers:
        - name: web
          image: web
          env:
            - {name: BATON_SIDECAR, value: "127.0.0.1:8009"}
          ports:
            - {name: http, containerPort: 8080}
          # The service must outlast baton's handover, so this is above the stop timeout.
          lifecycle:
            preStop:
              sleep: {seconds: 12}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: baton
          image: baton
          args: [run, --label-pod, --sidecar, "127.0.0.1:8009", --health-tcp, "127.0.0.1:8080"]
          env:
            - {name: BATON_STORE, value: "kubernetes://"}
            - {name: BATON_GROUP, value: web}
            - {name: BATON_HTTP, value: ":8008"}
            - {name: BATON_STOP_TIMEOUT, value: 10s}
            - {name: BATON_LOG_FORMAT, value: json}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: baton, containerPort: 8008}
          # Not /active: a rolling update would wait for ever on a standby.
          readinessProbe:
            httpGet: {path: /ready, port: baton}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web, role.baton-ha.github.io/web: active}
  ports:
    - {name: http, port: 80, targetPort: http}
