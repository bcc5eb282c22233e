apiVersion: v1
kind: Service
metadata:
  name: trueup
  labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
spec:
  clusterIP: None
  # A worker that is recovering has metrics too.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trueup
  labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
spec:
  maxUnavailable: 1
  # No worker is ready while Kafka is away, and that must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trueup
  labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
spec:
  serviceName: trueup
  replicas: 2
  # Workers start together. An update still replaces one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 15
  selector:
    matchLabels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # The links of a Service named trueup-… would look like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: trueup, app.kubernetes.io/component: worker }
      containers:
        - name: worker
          image: trueup
          args: [run, --shadow]
          env:
            - { name: TRUEUP_KAFKA_CONFIG, value: /etc/trueup/kafka.properties }
            - { name: TRUEUP_DATA_DIR, value: /data }
            - { name: TRUEUP_METRICS, value: "0.0.0.0:9464" }
            - { name: TRUEUP_LOG_FORMAT, value: json }
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          resources:
            requests: { cpu: "1", memory: 1Gi }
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
        - name: tmp
          emptyDir: {}
        - name: kafka
          secret: { secretName: trueup-kafka, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
