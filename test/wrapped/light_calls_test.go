//go:build linux && !gpu

package wrapped

import (
	"errors"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

// recordLight runs commands in light mode, and returns the scopes, calls and runs of the recording as one batch.
func recordLight(t *testing.T, commands func(*lightProgram)) (all activity.Batch) {
	file := filepath.Join(t.TempDir(), "light.otelgpu")
	p := lightSetup{flags: []string{"--record", file}}.startCUDA(t)
	commands(p)
	p.finish()
	reader, err := recording.Open(file)
	require.NoError(t, err)
	defer reader.Close()
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		all.Scopes = append(all.Scopes, batch.Scopes...)
		all.Calls = append(all.Calls, batch.Calls...)
		all.Runs = append(all.Runs, batch.Runs...)
	}
}

func TestLightReportsTheCallsThatHoldAThread(t *testing.T) {
	t.Parallel()
	const (
		shortWaits = 1000
		copied     = 20_000_000 // The fake copies a byte in a nanosecond.
	)
	all := recordLight(t, func(p *lightProgram) {
		p.do("request 1", "launch 3 k 1; sync 3", "transfer 0 dtoh-sync 20000000")
		assert.Equal(t, outOfMemory, p.number("allocate 20000"))
		p.do("allocate 1", "1000:sync 4", "leave")
	})
	require.Len(t, all.Scopes, 1)
	byKind := map[activity.CallKind][]activity.Call{}
	for _, call := range all.Calls {
		if call.Scope == all.Scopes[0].ID {
			byKind[call.Kind] = append(byKind[call.Kind], call)
			assert.Equal(t, all.Scopes[0].Thread, call.Thread)
		}
	}

	waits := byKind[activity.CallWait]
	require.NotEmpty(t, waits, "a wait that follows a launch")
	assert.Equal(t, "cuStreamSynchronize", waits[0].Name)
	assert.Less(t, len(waits), shortWaits/2, "short waits are left out")

	copies := byKind[activity.CallCopy]
	require.Len(t, copies, 1)
	assert.Equal(t, "cuMemcpyDtoH", copies[0].Name)
	assert.EqualValues(t, copied, copies[0].Bytes)
	assert.GreaterOrEqual(t, time.Duration(copies[0].End-copies[0].Start), copied*time.Nanosecond)

	allocations := byKind[activity.CallAllocate]
	require.Len(t, allocations, 2)
	assert.Equal(t, "CUDA_ERROR_OUT_OF_MEMORY", allocations[0].Error)
	assert.EqualValues(t, uint64(20000<<20), allocations[0].Bytes)
	assert.Empty(t, allocations[1].Error)
}

func TestLightTellsPinnedFromPageableMemory(t *testing.T) {
	t.Parallel()
	all := recordLight(t, func(p *lightProgram) {
		p.do("transfer 3 htod 1; transfer 3 unified 20; transfer 3 htod-pinned 300; transfer 3 dtoh 4000",
			"transfer 3 dtod 50000", "sync 3")
	})
	type sort struct {
		activity.Direction
		activity.HostMemory
	}
	bytes := map[sort]uint64{}
	for _, run := range all.Runs {
		for _, tally := range run.Tallies {
			bytes[sort{tally.Direction, tally.HostMemory}] += tally.Bytes
		}
	}
	assert.Equal(t, map[sort]uint64{
		{activity.HostToDevice, activity.Pageable}: 21,
		{activity.HostToDevice, activity.Pinned}:   300,
		{activity.DeviceToHost, activity.Pageable}: 4000,
		{activity.DeviceToDevice, 0}:               50000,
	}, bytes)
}
