package pprof

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
)

// The tests in test/wrapped read profiles with pprof's own parser, which this module must not require.

func TestEachSaveReplacesTheOneBefore(t *testing.T) {
	contentAfter := func(savesEach bool) []byte {
		path := filepath.Join(t.TempDir(), "run.pprof")
		file, err := outfile.Replace(Target(path, nil))
		require.NoError(t, err)
		profile := New(file)
		for _, kernel := range []string{"a", "b", "c"} {
			profile.Read(func(tree *calltree.Tree, _, _ int64) {
				tree.Add(calltree.Site{Kernel: kernel}, 0, calltree.Amount{Device: 1})
			})
			if savesEach || kernel == "c" {
				require.NoError(t, profile.Save())
			}
		}
		require.NoError(t, profile.Close())
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotEmpty(t, content)
		return content
	}
	assert.Equal(t, contentAfter(false), contentAfter(true))
}
