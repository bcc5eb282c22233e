apiVersion: v1
kind: ServiceAccount
metadata: { name: trueup-bridge }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: trueup-bridge }
rules:
  - { apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
  # With --apply, it also needs these two:
  # - { apiGroups: [""], resources: [pods], verbs: [delete] }
  # - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: trueup-bridge }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trueup-bridge }
subjects:
  - { kind: ServiceAccount, name: trueup-bridge }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trueup-bridge
  labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: bridge }
spec:
  # Only one sender may send syncs.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: bridge }
  template:
    metadata:
      labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: bridge }
    spec:
      serviceAccountName: trueup-bridge
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: bridge
          image: trueup
          args: [bridge, kubernetes]
          env:
            - { name: TRUEUP_KAFKA_CONFIG, value: /etc/trueup/kafka.properties }
            - { name: TRUEUP_DATA_DIR, value: /data }
            - { name: TRUEUP_LOG_FORMAT, value: json }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: kafka, mountPath: /etc/trueup, readOnly: true }
      volumes:
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: kafka
          secret: { secretName: trueup-bridge-kafka, defaultMode: 0440 }
