VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
UPSTREAM ?= .tools/kubernetes/bin/kube-proxy
TEST_TOOLS = apiserver kubeadm kubectl runc nft iptables ipset guest wine $(if $(filter .tools/%,$(UPSTREAM)),upstream)

# The race detector needs a C compiler. Give RACE= to test without it.
RACE ?= $(shell command -v "$$(go env CC)" >/dev/null && echo -race)

export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin:/sbin

.PHONY: build image demo test test-guest test-upstream soak bench bench-backends lint clean

build:
	CGO_ENABLED=0 go build -ldflags '-X main.stamp=$(VERSION)' -o bin/kube-proxy ./cmd/kube-proxy
	@bin/kube-proxy install-links bin

image:
	GOOS=windows GOARCH=amd64 CGO_ENABLED=0 go build -trimpath -ldflags '-s -X main.stamp=$(VERSION)' -o dist/kube-proxy.exe ./cmd/kube-proxy
	go run ./images -windows dist/kube-proxy.exe -o dist/kube-proxy.oci.tar

demo: build
	@CGO_ENABLED=0 go build -o .tools/demo ./shared/testbed/demo
	@.tools/demo bin/kube-proxy-nftables docs/examples/web.yaml

test: build
	@.ci/tools $(TEST_TOOLS)
	@UPSTREAM='$(abspath $(UPSTREAM))' .ci/test $(RACE)

test-guest: build
	@.ci/tools $(TEST_TOOLS)
	CGO_ENABLED=0 go test -count=1 -timeout=30m -exec in-guest ./backends/nftables
	for backend in nftables iptables ipvs; do \
		KUBE_PROXY='$(CURDIR)/bin/kube-proxy' UPSTREAM='$(abspath $(UPSTREAM))' CGO_ENABLED=0 \
			go test -count=1 -timeout=1h ./backends/conformance -backend $$backend -guest || exit; \
	done

test-upstream: build
	@.ci/tools $(TEST_TOOLS)
	for backend in nftables iptables; do \
		KUBE_PROXY='$(CURDIR)/bin/kube-proxy' go test -count=1 -timeout=30m ./backends/conformance -backend $$backend -upstream '$(abspath $(UPSTREAM))' || exit; \
	done

# The property tests at length. SOAK_FIRST is the first seed; without it each run has new ones.
SOAK_SEEDS ?= 10
SOAK_STEPS ?= 40
soak: build
	@.ci/tools apiserver nft iptables ipset guest
	@SOAK_FIRST='$(SOAK_FIRST)' SOAK_SEEDS='$(SOAK_SEEDS)' SOAK_STEPS='$(SOAK_STEPS)' .ci/soak

# BENCH takes flags, such as "-shapes=^1000x5 -peers=nftables".
bench: build
	@.ci/tools $(TEST_TOOLS)
	@CGO_ENABLED=0 go build -o .tools/benchmark ./backends/conformance/benchmark
	@.tools/benchmark -ours='$(CURDIR)/bin/kube-proxy' -upstream='$(abspath $(UPSTREAM))' $(BENCH)

bench-backends:
	@.ci/tools iptables guest
	CGO_ENABLED=0 go test -run='^$$' -bench=. -count=5 -p=1 -timeout=30m ./backends/nftables ./backends/iptables ./backends/ipvs

lint:
	@.ci/tools golangci-lint
	@unformatted=$$(gofmt -l cmd backends shared legacy images) && test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	GOOS=linux go vet ./...
	GOOS=windows go vet ./...
	GOOS=linux .tools/bin/golangci-lint run
	GOOS=windows .tools/bin/golangci-lint run

clean:
	rm -rf bin dist .tools
