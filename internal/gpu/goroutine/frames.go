package goroutine

import (
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// mainModule returns the path of the program's own module. It is empty if that is not known.
var mainModule = sync.OnceValue(func() string {
	info, known := debug.ReadBuildInfo()
	if !known {
		return ""
	}
	return info.Main.Path
})

// Frames returns the calls of a stack, outermost first, given its return addresses, innermost first. It leaves out the
// runtime's frames and those that cgo has generated. A file is named by its package, as in net/http/server.go.
func Frames(addresses []uintptr) []activity.Frame {
	var frames []activity.Frame
	callers := runtime.CallersFrames(addresses)
	for more := len(addresses) > 0; more; {
		var caller runtime.Frame
		caller, more = callers.Next()
		inPackage, function := splitFunction(caller.Function)
		if function == "" || inPackage == "runtime" || strings.HasPrefix(function, "_Cfunc_") {
			continue
		}
		frame := activity.Frame{
			Function: caller.Function,
			File:     path.Base(caller.File),
			Line:     uint32(caller.Line),
		}
		if inPackage != "main" {
			frame.File = inPackage + "/" + frame.File
			frame.Library = !strings.HasPrefix(inPackage+"/", mainModule()+"/")
		}
		frames = append(frames, frame)
	}
	slices.Reverse(frames)
	return frames
}

// splitFunction splits a name such as net/http.(*conn).serve into the package's path and the rest.
func splitFunction(name string) (inPackage, function string) {
	folder, base := path.Split(name)
	last, function, _ := strings.Cut(base, ".")
	// The linker escapes the dots in the last part of a package's path.
	return folder + strings.ReplaceAll(last, "%2e", "."), function
}
