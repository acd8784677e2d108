apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracegrade-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tracegrade, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tracegrade, app.kubernetes.io/component: worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would begin with TRACEGRADE_
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: tracegrade
          args: [serve, --roles, worker, --policy, /policies, --metrics-port, "9464"]
          env:
            - name: TRACEGRADE_DATA
              value: /tmp/data
            - name: TRACEGRADE_CLICKHOUSE
              valueFrom:
                secretKeyRef: {name: tracegrade, key: clickhouse}
            - name: TRACEGRADE_ZOOKEEPER  # without it, one worker grades and the others wait
              valueFrom:
                secretKeyRef: {name: tracegrade, key: zookeeper, optional: true}
            - name: TRACEGRADE_REDACTION_KEY
              valueFrom:
                secretKeyRef: {name: tracegrade, key: redaction-key}
          ports:
            - {name: http, containerPort: 4318}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: policies, mountPath: /policies, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policies
          configMap: {name: tracegrade-policies}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
