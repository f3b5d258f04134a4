//go:build !nosqlite

package main

// The command is the only program that links SQLite.
import _ "github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite/driver"
