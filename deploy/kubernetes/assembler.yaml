apiVersion: v1
kind: Service
metadata:
  name: spanloom
spec:
  selector: {app: spanloom}
  ports:
    - {name: http, port: 4418}
    - {name: grpc, port: 4417}
---
# Assemblers hold nothing that the bus does not, so they need no volume and no stable name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spanloom
spec:
  replicas: 3
  selector:
    matchLabels: {app: spanloom}
  template:
    metadata:
      labels: {app: spanloom}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would be SPANLOOM_ variables.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: assembler
          image: spanloom
          envFrom:
            - secretRef: {name: spanloom}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: nats-passwords, key: NATS_ASSEMBLER_PASSWORD}
            - name: SPANLOOM_NATS
              value: tls://assembler:$(PASSWORD)@nats-0.nats:4222,tls://assembler:$(PASSWORD)@nats-1.nats:4222,tls://assembler:$(PASSWORD)@nats-2.nats:4222
            - {name: SPANLOOM_NATS_CA, value: /tls/ca.crt}
            - {name: SPANLOOM_MEMORY, value: 1GiB}
            - {name: SPANLOOM_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 4418}
            - {name: grpc, containerPort: 4417}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Longer than a takeover or an election, which every instance reports at once.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 4
          resources:
            requests: {cpu: 500m, memory: 1280Mi}
            limits: {memory: 1280Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: authority, mountPath: /tls}
      volumes:
        - name: authority
          secret:
            secretName: nats-tls
            items: [{key: ca.crt, path: ca.crt}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spanloom
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: spanloom}
