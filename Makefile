VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
UPSTREAM ?= .tools/kubernetes/bin/kube-proxy

# SKIP names what the tests must do without, such as SKIP=wine,guest.
export TESTBED_SKIP = $(SKIP)
comma = ,
unless_skipped = $(filter-out $(subst $(comma), ,$(SKIP)),$1)
QUICK_TOOLS = $(call unless_skipped,apiserver nft iptables)
TEST_TOOLS = $(QUICK_TOOLS) $(call unless_skipped,old-apiserver kubeadm kubectl helm runc promtool ipset guest cluster wine $(if $(filter .tools/%,$(UPSTREAM)),upstream))

# The race detector needs a C compiler. Give RACE= to test without it.
RACE ?= $(shell command -v "$$(go env CC)" >/dev/null && echo -race)

export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin:/sbin

.PHONY: FORCE build install uninstall dist image image-lock push demo test test-all test-guest test-old-kernel cluster test-cluster test-upstream soak bench bench-backends lint clean

build:
	CGO_ENABLED=0 go build -ldflags '-X main.stamp=$(VERSION)' -o bin/kube-proxy ./cmd/kube-proxy
	@bin/kube-proxy install-links bin

# For a folder named OS-ARCH. Go knows what is out of date, so it is always asked.
CROSS_BUILD = GOOS=$(word 1,$(subst -, ,$(notdir $(@D)))) GOARCH=$(word 2,$(subst -, ,$(notdir $(@D)))) CGO_ENABLED=0 go build -trimpath -o $@

dist/build/%/kube-proxy: FORCE
	$(CROSS_BUILD) -ldflags '-s -X main.stamp=$(VERSION)' ./cmd/kube-proxy

dist/build/%/kube-proxy.exe: FORCE
	$(CROSS_BUILD) -ldflags '-s -X main.stamp=$(VERSION)' ./cmd/kube-proxy

dist/build/%/go-runner: FORCE
	$(CROSS_BUILD) -ldflags -s k8s.io/component-base/logs/kube-log-runner

FORCE:

PREFIX ?= /usr/local

# Builds only if need be, since root often has no Go.
bin/kube-proxy:
	$(MAKE) build

install uninstall: bin/kube-proxy
	@images/release/install.sh $@ bin/kube-proxy '$(DESTDIR)$(PREFIX)/bin'

PLATFORMS ?= linux-amd64 linux-arm64 windows-amd64 darwin-amd64 darwin-arm64

dist: $(foreach p,$(PLATFORMS),dist/build/$p/kube-proxy$(if $(filter windows-%,$p),.exe))
	CGO_ENABLED=0 go run ./images/release '$(VERSION)' dist $^

LINUX = dist/build/linux-amd64 dist/build/linux-arm64
ARCHIVE = dist/kube-proxy.oci.tar

# IMAGE_FLAGS takes flags, such as "-mirror URL".
image: $(LINUX:=/kube-proxy) $(LINUX:=/go-runner) dist/build/windows-amd64/kube-proxy.exe
	@cp dist/build/windows-amd64/kube-proxy.exe dist/
	go run ./images/build $(LINUX:%=-linux %/kube-proxy) $(LINUX:%=-log-runner %/go-runner) -windows dist/kube-proxy.exe \
		-o dist/kube-proxy.oci.tar -nftables-only dist/kube-proxy-nftables.oci.tar $(IMAGE_FLAGS)

image-lock:
	go run ./images/build $(IMAGE_FLAGS) lock

# IMAGE is REGISTRY/REPOSITORY:TAG.
push:
	go run ./images/build push '$(ARCHIVE)' '$(IMAGE)'

demo: build
	@CGO_ENABLED=0 go build -o .tools/demo ./shared/testing/testbed/demo
	@.tools/demo bin/kube-proxy-nftables docs/examples/web.yaml

test: build
	@.ci/tools $(QUICK_TOOLS)
	@.ci/test quick

# JOBS names some jobs of .ci/test, to run in place of both tiers.
test-all: build $(if $(JOBS),,test)
	@.ci/tools $(TEST_TOOLS)
	@export UPSTREAM='$(abspath $(UPSTREAM))' RACE='$(RACE)' && $(if $(JOBS),,.ci/test cluster &&) .ci/test $(or $(JOBS),matrix)

test-guest: build
	@.ci/tools $(TEST_TOOLS)
	CGO_ENABLED=0 go test -count=1 -timeout=30m -exec in-guest ./backends/nftables
	for backend in nftables iptables ipvs; do \
		KUBE_PROXY='$(CURDIR)/bin/kube-proxy' UPSTREAM='$(abspath $(UPSTREAM))' CGO_ENABLED=0 \
			go test -count=1 -timeout=1h ./backends/conformance -backend $$backend -guest || exit; \
	done

test-old-kernel: build
	@.ci/tools $(QUICK_TOOLS) ipset old-kernel
	@IN_GUEST_KERNEL='$(CURDIR)/.tools/old-kernel' .ci/test guest-packages guest-nftables guest-iptables guest-ipvs

CLUSTER_TOOLS = apiserver nft iptables upstream kubeadm kubectl helm guest cluster
IN_CLUSTER = cd images/cluster && KUBE_PROXY='$(CURDIR)/bin/kube-proxy' UPSTREAM='$(abspath $(UPSTREAM))' CGO_ENABLED=0

# COMMAND runs in place of a shell.
cluster: build
	@.ci/tools $(CLUSTER_TOOLS)
	@$(IN_CLUSTER) go run . $(COMMAND)

# RUN picks some tests.
test-cluster: build
	@.ci/tools $(CLUSTER_TOOLS)
	@$(IN_CLUSTER) go test -v -count=1 -timeout=2h -run='$(RUN)'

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

# BENCH takes flags, such as "-shapes=^1000x5 -peers=nftables". Without any, the pass is
# whole, and replaces docs/benchmark.md and the chart.
BENCHMARK = .tools/benchmark -ours='$(CURDIR)/bin/kube-proxy' -upstream='$(abspath $(UPSTREAM))'
bench: build
	@.ci/tools $(TEST_TOOLS)
	@CGO_ENABLED=0 go build -o .tools/benchmark ./backends/benchmark
ifeq ($(BENCH),)
	@$(BENCHMARK) -chart=.tools/performance.svg -page=.tools/benchmark.md
	@cp .tools/benchmark.md .tools/performance.svg docs/
else
	@$(BENCHMARK) $(BENCH)
endif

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
