// Package inject carries the source of the C library into the otelgpu command.
// It is public only because Go embeds files from a package's own folder alone, and it promises nothing.
package inject

import (
	"embed"
	"io/fs"
)

//go:embed otelgpu.h src/*.c src/*.h helpers/* front/*
var source embed.FS

// Source returns otelgpu.h and the folders src, front and helpers.
func Source() fs.FS {
	return source
}
