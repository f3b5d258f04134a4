package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// describeBuild starts with the version that the go command stamped: a tag, or the commit's
// time and hash. A build that saw no repository has none.
func describeBuild() string {
	version := "devel"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		version = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, %s/%s)", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
