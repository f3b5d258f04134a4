// Keeps Go out of node_modules, where some packages ship Go files.
module github.com/otelgpu/opentelemetry-gpu/tools/web

go 1.26
