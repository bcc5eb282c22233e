# The witness has a namespace of its own, since no stricter Pod Security level allows hostPID.
apiVersion: v1
kind: Namespace
metadata:
  name: trueup-witness
  labels: { pod-security.kubernetes.io/enforce: privileged }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trueup-witness
  labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: witness }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: witness }
  template:
    metadata:
      labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: witness }
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: { kubernetes.io/os: linux }
      # Orphans are likeliest on a node that is tainted as unwell.
      tolerations:
        - operator: Exists
      securityContext:
        # Only root keeps the capabilities that a container is given.
        runAsUser: 0
        seccompProfile: { type: RuntimeDefault }
        # The default profiles forbid reading or signalling a process that has another.
        appArmorProfile: { type: Unconfined }
        seLinuxOptions: { type: spc_t }
      containers:
        - name: witness
          image: trueup
          # To obey kills, add --apply here and KILL to the capabilities.
          args: [witness, kubernetes, --node, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - { name: TRUEUP_KAFKA_CONFIG, value: /etc/trueup/kafka.properties }
            - { name: TRUEUP_NODE_KEY, value: /etc/trueup-node.key }
            - { name: TRUEUP_LOG_FORMAT, value: json }
          resources:
            requests: { cpu: 20m, memory: 80Mi }
            limits: { memory: 200Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The two together let it list the files that a process has open, to find its GPUs.
            capabilities: { drop: [ALL], add: [DAC_READ_SEARCH, SYS_PTRACE] }
          volumeMounts:
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            - { name: pod-names, mountPath: /var/log/pods, readOnly: true }
            - { name: node-key, mountPath: /etc/trueup-node.key, readOnly: true }
            - { name: kafka, mountPath: /etc/trueup, readOnly: true }
      volumes:
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        - name: pod-names
          hostPath: { path: /var/log/pods, type: Directory }
        - name: node-key
          hostPath: { path: /etc/trueup/node.key, type: File }
        - name: kafka
          secret: { secretName: trueup-kafka, defaultMode: 0400 }
