# From the root of the repository: docker build -f deploy/docker/Dockerfile -t spanloom .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY pkg pkg
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -pgo=cmd/cpu.pgo -ldflags=-s -o /out/bin/ ./cmd/... && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /data
# These addresses are open to other machines, so the assembler does not start without tokens.
ENV SPANLOOM_DATA=/data SPANLOOM_HTTP=:4418 SPANLOOM_GRPC=:4417 SPANLOOM_NATS_LISTEN=0.0.0.0:4222
USER 65532:65532
VOLUME /data
EXPOSE 4418 4417 4222
ENTRYPOINT ["/usr/local/bin/assembler"]
