# Three NATS nodes and three assemblers. Bring a PostgreSQL database and the image, and make three secrets:
#
#   nats-tls        tls.crt, tls.key, ca.crt: for nats-0.nats, nats-1.nats and nats-2.nats, for server and client use
#   nats-passwords  NATS_ASSEMBLER_PASSWORD, NATS_AGENT_PASSWORD, NATS_READER_PASSWORD: letters and digits, a letter first
#   spanloom        SPANLOOM_STORE, SPANLOOM_INGEST_TOKEN, SPANLOOM_READ_TOKEN, SPANLOOM_ADMIN_TOKEN
#
#   kubectl create configmap nats --from-file deploy/nats
#   kubectl apply -k deploy/kubernetes

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nats.yaml, assembler.yaml]
images:
  - name: spanloom
    newName: registry.example.com/spanloom
    newTag: latest
