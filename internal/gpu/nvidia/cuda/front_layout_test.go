//go:build cgo && linux && (amd64 || arm64)

package cuda_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

// These are values of enum call_kind in inject/src/front.h.
const (
	callKernel        = 1
	callCopy          = 2
	callGraph         = 4
	callUnknownLaunch = 5
)

const (
	// shortArguments and anyArguments are how many words the handlers of inject/front/front_calls.c pass on.
	shortArguments = 6
	anyArguments   = 22
	// firstWideVersion brought 64-bit device pointers. No driver that has light mode takes the forms before it.
	firstWideVersion = 3020
)

var (
	typedefLine = regexp.MustCompile(`\*PFN_(cu\w+?)_v(\d+)(?:_ptsz|_ptds)?\)\(([^;]*)\);`)
	// The preprocessor leaves each function's symbol in its declaration.
	declaration = regexp.MustCompile(`CUresult\s+(cu\w+)\s*\(`)
)

// A form is one version of a function of the driver, with what the front library's table says of it.
type form struct {
	name      string
	version   int
	arguments []string

	kind, isShort                     int
	stream, object, destination, size int // the numbers of arguments, from one
}

// formsOf reads the forms from a release's header, and asks the table about each.
func formsOf(t *testing.T, release cuptitest.Release) []form {
	program := filepath.Join(t.TempDir(), "table")
	output, err := exec.Command("cc", "-I"+cuptitest.Path("inject/front"), "-I"+cuptitest.Path("inject/src"),
		"-I"+cuptitest.Path("internal/gpu/capture"), "-I"+release.Include, "-o", program, "testdata/front_layout.c").
		CombinedOutput()
	require.NoError(t, err, "%s", output)

	var forms []form
	var questions strings.Builder
	header := cuptitest.ReadFile(t, release.Include+"/cudaTypedefs.h")
	for _, match := range typedefLine.FindAllStringSubmatch(header, -1) {
		version, err := strconv.Atoi(match[2])
		require.NoError(t, err)
		forms = append(forms, form{name: match[1], version: version, arguments: strings.Split(match[3], ",")})
		fmt.Fprintln(&questions, match[1], version)
	}
	require.Greater(t, len(forms), 400)

	table := exec.Command(program)
	table.Stdin = strings.NewReader(questions.String())
	output, err = table.Output()
	require.NoError(t, err)
	answers := strings.NewReader(string(output))
	for i := range forms {
		f := &forms[i]
		_, err := fmt.Fscan(answers, &f.kind, &f.isShort, &f.stream, &f.object, &f.destination, &f.size)
		require.NoError(t, err)
	}
	return forms
}

func (f form) check(t *testing.T) {
	label := fmt.Sprintf("%s of version %d", f.name, f.version)
	assert.LessOrEqual(t, len(f.arguments), anyArguments, label)
	if f.isShort != 0 {
		assert.LessOrEqual(t, len(f.arguments), shortArguments, label)
		assert.NotContains(t, strings.Join(f.arguments, ","), "float", label)
	}
	if f.kind == callUnknownLaunch {
		isGone := f.version < firstWideVersion || strings.HasSuffix(f.name, "MultiDevice")
		assert.True(t, isGone, "%s has no row", label)
		return
	}
	// cuLaunchKernelEx has its stream in a struct, and so matches with zero.
	stream := 1 + slices.IndexFunc(f.arguments, func(argument string) bool {
		return strings.HasPrefix(strings.TrimSpace(argument), "CUstream ")
	})
	if f.kind != 0 {
		assert.Equal(t, stream, f.stream, "the stream of %s", label)
	}
	if f.kind == callKernel {
		assert.Contains(t, f.arguments[f.object-1], "CUfunction", label)
	}
	if callKernel < f.kind && f.kind < callGraph {
		require.NotZero(t, f.size, label)
	}
	if f.kind == callCopy && f.object != 0 {
		assert.Regexp(t, `src(Host)?$`, f.arguments[f.object-1], label)
	}
	if f.destination != 0 {
		assert.Regexp(t, `dst(Host)?$`, f.arguments[f.destination-1], label)
	}
	if f.size != 0 {
		assert.Regexp(t, `(ByteCount|size|sizes| N|Width|WidthInBytes|pCopy|opList|op)$`, f.arguments[f.size-1], label)
	}
}

func TestLayoutOfTheFrontLibrarysTable(t *testing.T) {
	cuptitest.EachRelease(t, func(t *testing.T, release cuptitest.Release) {
		for _, f := range formsOf(t, release) {
			f.check(t)
		}
	})
}

func TestLayoutOfTheFrontLibrarysNames(t *testing.T) {
	cuptitest.EachRelease(t, func(t *testing.T, release cuptitest.Release) {
		names := cuptitest.ReadFile(t, cuptitest.Path("inject/front/front_names.h"))
		for _, streams := range []string{"-DLEGACY", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"} {
			header, err := exec.Command("cc", "-E", "-P", streams, release.Include+"/cuda.h").Output()
			require.NoError(t, err)
			functions := declaration.FindAllStringSubmatch(string(header), -1)
			require.Greater(t, len(functions), 300)
			for _, match := range functions {
				isInline := strings.HasPrefix(match[1], "cuGetProcAddress") && strings.HasSuffix(match[1], "_ptsz")
				if !isInline && !strings.Contains(names, "NAME("+match[1]+")") {
					assert.Fail(t, "the front library lacks "+match[1])
				}
			}
		}
	})
}
