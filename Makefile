# Programs that only tests and benchmarks need are kept here, outside the checkout.
CACHE ?= $(HOME)/.cache/spanloom
export SPANLOOM_CACHE := $(CACHE)

# The profile is not named default.pgo, or tests and linters would compile every dependency twice.
BUILD = go build -trimpath -pgo=cmd/cpu.pgo

.PHONY: build run demo test test-services lint bench bench-peers pgo cluster chaos dist clean FORCE

build: ## Build assembler, traces and replay into bin/
	$(BUILD) -o bin/ ./cmd/...

run: build ## Run the service until Ctrl-C
	bin/assembler $(ARGS)

demo: build ## Trace a fleet of example agents, and investigate one
	go run ./examples/demo -bin bin $(ARGS)

test: ## Every test that needs only Go; RACE=1 adds the race detector
	SPANLOOM_TEST_RACE=$(RACE) go test $(if $(RACE),-race) -timeout 20m $(ARGS) ./...

SERVICE_TESTS = $(sort $(dir $(shell grep -rl --include='*_test.go' '^//go:build.*services' ./internal ./pkg ./test/e2e ./test/chaos ./examples)))
test-services: $(CACHE)/bin/jaeger ## Tests against PostgreSQL, MongoDB, Jaeger, promtool, Node and third-party clients
	go test -tags services -run '^TestServices' -timeout 20m $(ARGS) $(SERVICE_TESTS)
	cd test/peers && go test -timeout 20m $(ARGS) ./...

lint:
	go vet -tags services ./...
	golangci-lint run --build-tags services
	cd test/peers && go vet ./... && golangci-lint run

bench: build ## CPU, rate and memory of the real processes
	go run ./test/bench -bin bin $(ARGS)

bench-peers: build $(CACHE)/bin/jaeger $(CACHE)/bin/collector ## The same, beside the OpenTelemetry Collector and Jaeger
	cd test/peers && go run ./versus -bin ../../bin $(ARGS)

pgo: build ## Record the profile that guides the compiler
	go run ./test/bench -runs 1 -export -workloads burst -profile bin/burst.pprof
	go run ./test/bench -runs 1 -export -workloads fleet -profile bin/fleet.pprof
	go run ./test/bench -runs 1 -export -workloads burst -otlp -profile bin/otlp.pprof
	go tool pprof -proto -output cmd/cpu.pgo bin/assembler bin/*.pprof

cluster: build ## Three NATS nodes and two assemblers on loopback, until Ctrl-C
	go run ./test/cluster -bin bin $(ARGS)

chaos: build ## Faults under load, checked against what was acknowledged
	go run ./test/chaos -bin bin $(ARGS)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist: ## Static archives in dist/; that for Windows needs zip
	@set -e; for platform in $(PLATFORMS); do \
	  name=spanloom-$$(echo $$platform | tr / -); echo $$name; \
	  CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -ldflags=-s -o dist/$$name/ ./cmd/...; \
	  cp -R LICENSE README.md CHANGELOG.md docs deploy dist/$$name; \
	  case $$platform in \
	    windows/*) (cd dist && rm -f $$name.zip && zip -qr $$name.zip $$name);; \
	    *) tar -C dist -czf dist/$$name.tar.gz $$name;; \
	  esac; \
	  rm -r dist/$$name; \
	done

clean:
	rm -rf bin dist

# Go rebuilds a peer only if it has changed.
$(CACHE)/bin/%: FORCE
	cd test/tools/$* && GOBIN=$(CACHE)/bin go install tool
