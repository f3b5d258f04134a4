package pystack

import (
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/pyfile"
)

var (
	// packageFolder matches a path up to the folder of installed packages, or else of the standard library.
	packageFolder = regexp.MustCompile(`^.*/(?:site|dist)-packages/|^.*/lib(?:64)?/python3[.0-9a-z]*/`)

	// generated matches the files that torch.compile writes, and those of the hook.
	generated = regexp.MustCompile(`/torchinductor_|/torch_compile_cache/|/otelgpu/(?:engines/)?_\w+\.py$`)

	// typedIn matches the names that Python and IPython give to the program's own code that is in no file.
	typedIn = regexp.MustCompile(`^<(?:string|stdin|python-input|ipython-input)`)
)

// shortName returns the name of a file from its package or from the nearest of some folders, and whether it is a
// library's. Of any other file it returns only the last part, since a path may tell of the machine and its users.
func shortName(file string, folders []string) (name string, library bool) {
	file = pyfile.Plain(file)
	if strings.HasPrefix(file, "<") {
		return file, !typedIn.MatchString(file)
	}
	if file == "" {
		return "", true
	}
	file = path.Clean(file)
	installed := packageFolder.FindString(file)
	if installed != "" {
		return file[len(installed):], true
	}
	library = generated.MatchString(file)
	if filepath.IsLocal(file) {
		return file, library
	}
	name = path.Base(file)
	longest := len("/")
	for _, folder := range folders {
		rest, isInside := strings.CutPrefix(file, folder+"/")
		if isInside && len(folder) > longest {
			name = rest
			longest = len(folder)
		}
	}
	return name, library
}
