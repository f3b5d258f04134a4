//go:build linux

package remote

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

func TestCallsAreDecoded(t *testing.T) {
	const ofThread9 = 17 | 9<<32
	b := readAll(t, filled(0, nil, slices.Concat(
		withText("\x03\x00\x00\x00cuMemAlloc\x00CUDA_ERROR_OUT_OF_MEMORY", ofThread9, 7, 100, 150, 4096),
		withText("\x08\x00\x00\x00generation 2\x00", ofThread9, 0, 200, 300, 0),
		withText("\x01\x01\x00\x00of an unknown kind\x00", ofThread9, 0, 200, 300, 0),
		withText("\x01\x00\x00\x00ends before it starts\x00", ofThread9, 0, 300, 200, 0),
		withText("", ofThread9, 0, 200, 300), // cut short
	)))
	assert.Equal(t, []activity.Call{
		{
			Kind: activity.CallAllocate, Thread: 9, Scope: 7, Name: "cuMemAlloc", Start: 100, End: 150,
			Bytes: 4096, Error: "CUDA_ERROR_OUT_OF_MEMORY",
		},
		{Kind: activity.CallCollect, Thread: 9, Name: "generation 2", Start: 200, End: 300},
	}, b.Calls)
}
