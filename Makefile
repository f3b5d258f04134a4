GO ?= go
TOOLS := $(CURDIR)/.cache/bin
PYTHON := .cache/python/bin
LINT := $(CURDIR)/.cache/lint/bin/golangci-lint
SYSROOT := .cache/sysroot
BACKENDS := $(addprefix $(TOOLS)/,jaeger collector manifests prometheus)

# The linter's cache holds absolute paths, so one that is shared gives false findings once another checkout is gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint

# Compiles in half the time, for code whose speed does not matter.
hasty = GOGC=400 GOFLAGS="$(shell $(GO) env GOFLAGS) '-gcflags=all=-N -l -dwarf=false' -ldflags=-s $(1)"
# The back ends run for a few minutes of tests. They share the standard library with all other builds.
QUICK := $(call hasty,-gcflags=std=)

# The product is the root module. The others hold what must stay out of a service's module graph.
MODULES := . test tools examples

# The race detector skips what starts no goroutine, and test/wrapped, whose programs are built without it.
NO_RACE := /(bridge|ranks|diff|recording|extsort|tracefile.*|counterdefs|perfetto|explain|report|apicheck|importbench|property.*|test/wrapped|test/docs)$$
CONCURRENT := ./otelgpu ./otelgpu/otlp ./otelgpu/view ./otelgpu/aql ./internal/agent ./internal/export/... \
	./internal/gpu/hardware ./internal/pipeline ./internal/viewer/...

.PHONY: build dist demo test test-all test-race test-layout test-sanitize test-python test-torch test-stacks test-browser \
	test-install test-gpu e2e api api-check generate lint lint-web cross bench bench-packages bench-gpu bench-import dashboards \
	sizing backends fetch fetch-cupti fetch-python fetch-pythons fetch-torch fetch-lint fetch-kubernetes clean

# The command carries the injected library, so that it needs no compiler where it runs.
build:
	$(GO) run ./internal/agent/payload/prebuild internal/agent/payload/libotelgpu.so
	$(GO) build -buildvcs=auto -tags prebuilt -o bin/otelgpu ./cmd/otelgpu

dist:
	GO=$(GO) tools/dist dist $(SYSROOT)

demo:
	@$(GO) -C examples build -o ../bin/example-service ./service
	@$(GO) -C examples build -o ../bin/demo ./demo
	@bin/demo

# The quick tier, which leaves out the tests that build programs or wait for real time.
test:
	for module in $(MODULES); do $(GO) -C $$module test -short ./... || exit; done

# Every test that needs only Go and a C compiler.
test-all:
	for module in $(MODULES); do $(GO) -C $$module test ./... || exit; done

# The slow tests of the packages that start few goroutines would take ten times as long under the detector.
# By default the detector sleeps for a second at each exit, and many tests run in processes of their own.
test-race: export GORACE := atexit_sleep_ms=0
test-race:
	$(GO) test -race $(CONCURRENT)
	$(GO) test -race -run AcrossGoroutines ./bridge
	for module in $(MODULES); do \
		$(GO) -C $$module test -race -short -tags nosqlite \
			$$($(GO) -C $$module list -tags nosqlite ./... | grep -Ev '$(NO_RACE)' | grep -Fvx "$$($(GO) list $(CONCURRENT))") || exit; done

# Compares our declarations with the vendors' headers, which it installs with micromamba.
test-layout: fetch-cupti
	tools/conda-install .cache/hsa --no-deps --platform linux-64 rocr-runtime=6.3.3
	OTELGPU_TEST_CUPTI=$(CURDIR)/.cache/cupti \
	OTELGPU_TEST_ROCM_INCLUDE=$${OTELGPU_TEST_ROCM_INCLUDE:-$(CURDIR)/.cache/hsa/include} \
		$(GO) test -count=1 -v -run 'Layout|Real' ./internal/gpu/... ./otelgpu/cupti ./otelgpu/rocm ./otelgpu/aql ./cmd/...
	$(GO) -C test test -tags gonvml -run GoNVML ./integration/...

# The injected library in real processes, under ASan with UBSan and then under TSan.
test-sanitize: fetch-cupti
	for sanitizers in address,undefined thread; do \
		OTELGPU_TEST_SANITIZE=$$sanitizers OTELGPU_TEST_CUPTI=$(CURDIR)/.cache/cupti $(GO) -C test test -count=1 ./wrapped || exit; done

test-python: build fetch-python
	$(PYTHON)/python -B -m pytest -q -p no:cacheprovider python

# The Python tests that test-python skips for want of PyTorch or transformers.
test-torch: build fetch-torch
	.cache/torch/bin/python -B -m pytest -q -p no:cacheprovider --numprocesses 2 --dist loadfile \
		$$(grep -El 'find_spec\("(torch|transformers)"\)' python/tests/test_*.py)

# The tests of stacks on each supported Python, and on PyTorch.
test-stacks: fetch-pythons fetch-torch
	OTELGPU_TEST_PYTHONS=$(CURDIR)/.cache/pythons OTELGPU_TEST_TORCH=$(CURDIR)/.cache/torch/bin/python \
		$(GO) -C test test -count=1 -run 'EachPython|NameTheirLayers' ./wrapped

test-browser:
	$(GO) -C test test -count=1 -tags browser ./browser

# It installs the last commit, not the working tree.
test-install:
	$(GO) -C test test -count=1 -timeout 30m -tags install ./install

# bin/gpu can be copied to a GPU host that has no Go.
test-gpu: build
	$(GO) -C test test -c -tags gpu -ldflags=-s -o ../bin/gpu/ ./gpu ./wrapped ./amd
	$(GO) -C examples test -c -tags gpu -ldflags=-s -o ../bin/gpu/ ./service
	$(GO) -C examples build -ldflags=-s -o ../bin/gpu/ ./service
	mkdir -p bin/gpu/python bin/gpu/testdata
	cp bin/otelgpu bin/gpu/ && cp examples/python/*.py bin/gpu/python/ && cp test/wrapped/testdata/*.* inject/otelgpu.h bin/gpu/testdata/
	cp python/tests/programs/queue_servers.py bin/gpu/testdata/
	@if command -v nvidia-smi >/dev/null; then for test in gpu wrapped service; do bin/gpu/$$test.test -test.v || exit; done; \
	elif [ ! -e /dev/kfd ]; then echo "There is no GPU here. Copy bin/gpu to a GPU host, and run its *.test programs with -test.v."; fi
	@if [ -e /dev/kfd ]; then bin/gpu/amd.test -test.v; fi

e2e: backends fetch-python fetch-kubernetes
	tools/conda-install .cache/deploy docker-compose=5 kustomize=5
	$(GO) -C tools/dashboards test -count=1 ./...
	OTELGPU_TEST_TOOLS=$(TOOLS):$(CURDIR)/.cache/deploy/bin:$(CURDIR)/.cache/kubernetes/bin:$(CURDIR)/$(PYTHON) \
		$(GO) -C test test -count=1 -v -tags e2e ./e2e

# Writes the files that come from tables in the code. Tests fail while one is out of date.
generate: dashboards
	$(GO) generate ./...

dashboards:
	$(GO) -C tools/dashboards run . ../../examples/otel-collector/grafana/dashboards

sizing:
	@$(GO) -C tools run ./sizing ../testdata/example-v1.otelgpu

# api.txt lists what has been released. make api adds to it, and refuses to take from it.
api api-check: build fetch-python
	$(GO) -C tools build -o ../bin/apicheck ./apicheck
	bin/apicheck -python $(PYTHON)/python $(if $(filter api,$@),-write) api.txt

lint: fetch-lint fetch-python lint-web
	for module in $(MODULES); do (cd $$module && $(LINT) run) || exit; done
	$(GO) vet ./internal/files/tracefile/sqlite/driver
	$(GO) run ./internal/agent/payload/prebuild /dev/null -Wall -Wextra -Wconversion -Wshadow -Werror
	$(PYTHON)/ruff check --no-cache --config python/pyproject.toml .
	$(PYTHON)/ruff format --no-cache --check --config python/pyproject.toml .
	$(PYTHON)/mypy --cache-dir .cache/mypy --config-file python/pyproject.toml python/otelgpu python/hook/sitecustomize.py examples/python tools/bench/workers
	cd tools/dashboards && $(LINT) run
	@# The other linters would analyse all of the Collector's dependencies.
	cd tools/tracing && $(QUICK) $(LINT) run --enable-only errcheck,ineffassign,misspell,unused
	for module in $(MODULES) tools/dashboards; do $(GO) -C $$module mod tidy -diff || exit; done

lint-web: tools/web/node_modules/.package-lock.json
	cd tools/web && npm run --silent lint && npm run --silent types

# The tag nosqlite leaves out the SQLite driver, which takes most of a minute to compile in each mode.
cross:
	for module in $(MODULES); do CGO_ENABLED=0 $(GO) -C $$module vet -tags nosqlite ./... || exit; done
	for module in . examples; do GOOS=darwin GOARCH=arm64 $(call hasty) $(GO) -C $$module vet -tags nosqlite ./... || exit; done
	GOOS=windows $(call hasty) $(GO) build -tags nosqlite ./...

# The targets that need no GPU, side by side.
bench: build fetch-python
	@cd tools/bench && $(GO) test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x

bench-packages:
	$(GO) test -run '^$$' -bench . $$(grep -rl --include='*_test.go' '^func Benchmark' ./bridge ./internal ./otelgpu | xargs dirname | sort -u)

# bin/otelgpu and bin/bench can be copied to a GPU host that has no Go.
bench-gpu: build
	$(GO) -C tools build -o ../bin/bench ./bench
	@if command -v nvidia-smi >/dev/null; then bin/bench $(BENCH); \
	else echo "There is no NVIDIA GPU here. Copy bin/bench and bin/otelgpu to a folder on a GPU host, and run bench."; fi

bench-import: build
	$(GO) -C tools build -o ../bin/importbench ./importbench
	bin/importbench
	bin/importbench -databases 500000

clean:
	rm -rf bin dist .cache $(addprefix internal/agent/payload/,libotelgpu*.so signal-witness place-front) tools/web/node_modules

# The larger downloads, for doing ahead of the targets that need them.
fetch: fetch-cupti fetch-python fetch-pythons fetch-torch fetch-lint fetch-kubernetes tools/web/node_modules/.package-lock.json

fetch-cupti fetch-python fetch-pythons fetch-torch: fetch-%:
	tools/fetch-$* .cache/$*

fetch-lint:
	tools/conda-install .cache/lint golangci-lint=2.12.2

fetch-kubernetes:
	tools/conda-install .cache/kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4

tools/web/node_modules/.package-lock.json: tools/web/package-lock.json
	cd tools/web && npm ci --ignore-scripts --no-audit --no-fund

backends: $(BACKENDS)

$(TOOLS)/jaeger: tools/tracing/go.sum
	$(QUICK) $(GO) -C tools/tracing build -o $@ github.com/jaegertracing/jaeger/cmd/jaeger
	@touch $@

$(TOOLS)/collector $(TOOLS)/manifests: $(TOOLS)/%: tools/tracing/%/main.go tools/tracing/go.sum
	$(QUICK) $(GO) -C tools/tracing build -o $@ ./$*
	@touch $@

$(TOOLS)/prometheus: tools/prometheus/go.sum
	$(QUICK) $(GO) -C tools/prometheus build -tags remove_all_sd -o $@ github.com/prometheus/prometheus/cmd/prometheus
	@touch $@
