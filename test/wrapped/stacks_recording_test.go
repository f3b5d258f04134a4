//go:build linux

package wrapped

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

// recordedStacks is what a recording of one process says of its stacks. A stack is nil where there is none.
type recordedStacks struct {
	sent  []*activity.Stack
	work  []stackedRecord
	calls map[string][]*activity.Stack // by the call's name
}

// A stackedRecord is a record with the stack of its launch, and with that of its node.
type stackedRecord struct {
	activity.Record
	ofLaunch, ofNode *activity.Stack
}

func readStacks(t *testing.T, path string) recordedStacks {
	reader, err := recording.Open(path)
	require.NoError(t, err)
	defer reader.Close()
	got := recordedStacks{calls: map[string][]*activity.Stack{}}
	byID := map[uint32]*activity.Stack{}
	byCorrelation := map[uint64]*activity.Stack{}
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		for _, stack := range batch.Stacks {
			byID[stack.ID] = &stack
			got.sent = append(got.sent, &stack)
		}
		for _, launch := range batch.Launches {
			byCorrelation[launch.Correlation] = byID[launch.Stack]
		}
		for _, call := range batch.Calls {
			got.calls[call.Name] = append(got.calls[call.Name], byID[call.Stack])
		}
		for _, record := range batch.Records {
			got.work = append(got.work, stackedRecord{Record: record, ofNode: byID[record.Stack]})
		}
	}
	for i := range got.work {
		got.work[i].ofLaunch = byCorrelation[got.work[i].Correlation]
	}
	return got
}

// functionsAndLines returns each frame of a stack as function:line.
func functionsAndLines(stack *activity.Stack) []string {
	if stack == nil {
		return nil
	}
	var frames []string
	for _, frame := range stack.Frames {
		frames = append(frames, fmt.Sprintf("%s:%d", frame.Function, frame.Line))
	}
	return frames
}
