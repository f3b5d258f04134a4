package importers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

const kernelTable = "\nKernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\n"

func TestAFormatIsEitherReadOrRefusedWithAdvice(t *testing.T) {
	for _, format := range Formats {
		assert.NotEqual(t, format.NewReader != nil, format.Advice != "", format.Name)
		assert.False(t, format.Recognises != nil && format.Recognises(nil), format.Name)
	}
}

func TestFilesThatAreRead(t *testing.T) {
	for head, want := range map[string]string{
		`{"traceEvents": []}`:          "a Kineto trace",
		`{"rocprofiler-sdk-tool": []}`: "rocprofv3 output",
		kernelTable:                    "rocprofv3 output",
		`[{"name": "CorrId"}]`:         "a Kineto trace", // A guess does not come before a reader.
	} {
		format, err := Identify([]byte(head))
		require.NoError(t, err, head)
		assert.Equal(t, want, format.Name, head)
	}
}

func TestRefusalsSayWhatTheFileIs(t *testing.T) {
	tar := strings.Repeat("\x00", tarMarkOffset) + "ustar" + kernelTable
	for head, want := range map[string]string{
		" \n":                          "the file is empty",
		"NVIDIA Tegra Profiler Report": "nsys export --type sqlite",
		tar:                            "it is a tar archive",
		`{"resourceSpans": []}`:        "it is OTLP JSON already",
		"\n\x01/device:GPU:0":          "it is probably an XLA profile",
		"\n\x01":                       "it is probably a Perfetto trace",
		"Start (ns),CorrId\n":          "it is a CSV report of Nsight Systems",
		"something else\nand so ":      "it begins with `something else`",
	} {
		_, err := Identify([]byte(head))
		assert.ErrorIs(t, err, tracefile.ErrFormat, "%q", head)
		assert.ErrorContains(t, err, want, "%q", head)
	}
}
