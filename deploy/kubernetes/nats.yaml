apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A node is ready only once it has found the others.
  selector: {app: nats}
  ports:
    - {name: clients, port: 4222}
    - {name: cluster, port: 6222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: nats}
  template:
    metadata:
      labels: {app: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: nats}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.15.3-alpine
          args: [--config, /etc/spanloom/nats.conf]
          envFrom:
            - secretRef: {name: nats-passwords}
          env:
            - name: NATS_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: NATS_LISTEN, value: '"0.0.0.0:4222"'}
            - {name: NATS_CLUSTER_LISTEN, value: '"0.0.0.0:6222"'}
            - {name: NATS_MONITOR, value: '"127.0.0.1:8222"'}
            - {name: NATS_ROUTES, value: '["nats://nats-0.nats:6222", "nats://nats-1.nats:6222", "nats://nats-2.nats:6222"]'}
            - {name: NATS_DATA, value: '"/data"'}
            - {name: NATS_CERT, value: '"/tls/tls.crt"'}
            - {name: NATS_KEY, value: '"/tls/tls.key"'}
            - {name: NATS_CA, value: '"/tls/ca.crt"'}
          readinessProbe:
            exec:
              command: [wget, -qO-, "http://127.0.0.1:8222/healthz"]
            timeoutSeconds: 5
          # Only a restart mends a node whose disk has been full. The wait is long, so that one that is catching up is left alone.
          livenessProbe:
            exec:
              command: [wget, -qO-, "http://127.0.0.1:8222/healthz"]
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 20
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/spanloom}
            - {name: tls, mountPath: /tls}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: nats}
        - name: tls
          secret: {secretName: nats-tls}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi} # Twice the default caps of the log and the results.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nats}
