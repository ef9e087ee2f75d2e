# One assembler with its embedded bus and store, which exports kept traces to Jaeger at http://127.0.0.1:16686.
#
#   export SPANLOOM_INGEST_TOKEN=$(openssl rand -hex 16) SPANLOOM_READ_TOKEN=$(openssl rand -hex 16) SPANLOOM_ADMIN_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/docker/compose.yaml up

name: spanloom

services:
  assembler:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    environment:
      SPANLOOM_INGEST_TOKEN: ${SPANLOOM_INGEST_TOKEN:?agents need a token}
      SPANLOOM_READ_TOKEN: ${SPANLOOM_READ_TOKEN:?readers need a token}
      SPANLOOM_ADMIN_TOKEN: ${SPANLOOM_ADMIN_TOKEN:?erasure needs a token}
      SPANLOOM_OTLP: http://jaeger:4318
    ports:
      - 127.0.0.1:4418:4418
      - 127.0.0.1:4417:4417
      - 127.0.0.1:4222:4222
    volumes:
      - data:/data
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # It holds traces in memory, and asks for no login.
  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports:
      - 127.0.0.1:16686:16686
    restart: unless-stopped

volumes:
  data:
