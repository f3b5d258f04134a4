version: "2"
run:
  # Analysing the SQLite driver would take a minute and a half, and 3 GB.
  build-tags: [gpu, e2e, browser, install, nosqlite]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, lll, misspell, nolintlint, unconvert, unparam]
  settings:
    # The layers of docs/dev/architecture.md.
    depguard:
      rules:
        # Records need nothing but the standard library.
        activity:
          files: ["${base-path}/activity/**.go", "!$test"]
          allow:
            - $gostd
        # Names need only the type of an attribute's key.
        semconv:
          files: ["${base-path}/semconv/**.go", "!$test"]
          allow:
            - $gostd
            - go.opentelemetry.io/otel/attribute
        # The helpers at the bottom know nothing above them.
        base:
          files: ["${base-path}/internal/base/**.go", "!$test"]
          allow:
            - $gostd
            - github.com/ianlancetaylor/demangle
            - go.opentelemetry.io/otel/attribute
            - go.opentelemetry.io/otel/trace
            - github.com/otelgpu/opentelemetry-gpu/activity
            - github.com/otelgpu/opentelemetry-gpu/internal/base
        # The bridge knows no vendor, no file and no exporter.
        bridge:
          files: ["${base-path}/bridge/**.go", "!$test"]
          allow:
            - $gostd
            - go.opentelemetry.io/otel/attribute
            - go.opentelemetry.io/otel/trace
            - github.com/otelgpu/opentelemetry-gpu/activity
            - github.com/otelgpu/opentelemetry-gpu/bridge/internal
            - github.com/otelgpu/opentelemetry-gpu/internal/base
            - github.com/otelgpu/opentelemetry-gpu/internal/config/defaults
            - github.com/otelgpu/opentelemetry-gpu/semconv
        # The vendors' code gives batches, and knows nothing of what becomes of them.
        gpu:
          files: ["${base-path}/internal/gpu/**.go", "${base-path}/otelgpu/cupti/**.go", "${base-path}/otelgpu/rocm/**.go", "${base-path}/otelgpu/aql/**.go", "!$test"]
          allow:
            - $gostd
            - go.opentelemetry.io/otel/attribute
            - go.opentelemetry.io/otel/trace # for a thread trace's span
            - go.yaml.in/yaml/v3
            - golang.org/x/sys
            - github.com/otelgpu/opentelemetry-gpu/activity
            - github.com/otelgpu/opentelemetry-gpu/internal/base
            - github.com/otelgpu/opentelemetry-gpu/internal/config
            - github.com/otelgpu/opentelemetry-gpu/internal/gpu
            - github.com/otelgpu/opentelemetry-gpu/semconv
        linked-into-services:
          files:
            - "${base-path}/otelgpu/*.go"
            - "${base-path}/internal/pipeline/**.go"
            - "${base-path}/internal/policy/**.go"
            - "${base-path}/internal/config/**.go"
            - "${base-path}/internal/files/recording/**.go"
            - "${base-path}/internal/files/outfile/**.go"
            - "!$test"
          deny:
            - pkg: go.opentelemetry.io/otel/sdk
              desc: a service brings its own providers
            - pkg: google.golang.org/grpc
              desc: gRPC belongs in grpcgpu and otlp
            - pkg: github.com/spf13
              desc: only the command has flags
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/viewer
              desc: the viewer belongs in view
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/analysis
              desc: the viewer belongs in view
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/agent
              desc: the agent belongs in the command
        vendor-neutral:
          files:
            - "${base-path}/otelgpu/*.go"
            - "${base-path}/cmd/**.go"
            - "${base-path}/internal/agent/**.go"
            - "${base-path}/internal/analysis/**.go"
            - "${base-path}/internal/doctor/**.go"
            - "${base-path}/internal/export/**.go"
            - "${base-path}/internal/gpu/hardware/**.go"
            - "${base-path}/internal/pipeline/**.go"
            - "${base-path}/internal/policy/**.go"
            - "${base-path}/internal/viewer/**.go"
            - "!$test"
          deny:
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia
              desc: call a gpu.Backend
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/gpu/amd
              desc: call a gpu.Backend
        internal:
          files:
            - "${base-path}/internal/**.go"
            - "!$test"
          deny:
            - pkg: github.com/otelgpu/opentelemetry-gpu/otelgpu
              desc: the public packages are built on the internal ones
        below-the-agent:
          files:
            - "${base-path}/internal/analysis/**.go"
            - "${base-path}/internal/export/**.go"
            - "${base-path}/internal/files/**.go"
            - "!$test"
          deny:
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/agent
              desc: the agent is built on these
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/viewer
              desc: the viewer is built on these
        # The SQLite driver is large, and slow to compile.
        only-the-command-links-sqlite:
          files:
            - "!${base-path}/cmd/**.go"
            - "!${base-path}/internal/files/tracefile/sqlite/driver/**.go"
            - "!${base-path}/internal/testutil/sqlitetest/**.go"
          deny:
            - pkg: github.com/ncruces
              desc: use internal/files/tracefile/sqlite
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite/driver
              desc: the command imports it for all
        product:
          files:
            - "${base-path}/activity/**.go"
            - "${base-path}/bridge/**.go"
            - "${base-path}/cmd/**.go"
            - "${base-path}/internal/**.go"
            - "${base-path}/otelgpu/**.go"
            - "${base-path}/semconv/**.go"
            - "!${base-path}/internal/testutil/**.go"
            - "!$test"
          deny:
            - pkg: github.com/otelgpu/opentelemetry-gpu/internal/testutil
              desc: test helpers are for tests
            - pkg: github.com/stretchr/testify
              desc: assertions are for tests
    lll:
      line-length: 120
      tab-width: 4
    staticcheck:
      checks: [all, -ST1000, -ST1003, -QF1008] # package comments are in doc.go; overlays keep their C names
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [errcheck]
        source: '^\s*(defer|go) |zipper\.'
formatters:
  enable: [gofmt]
