package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// placeOf returns the body of eventPlace for a place that has only the layer with the key 1.
func placeOf(target uint32) []byte {
	body := make([]byte, placeSize)
	order.PutUint64(body[placeLayer:], 1)
	order.PutUint32(body[placeTarget:], target)
	return body
}

func TestAWindowsStacksAreNotTakenForAnothers(t *testing.T) {
	const (
		first  = 1 << 32
		second = 2 << 32
	)
	s := newStackEvents()
	s.add(eventLayer, 1, []byte("mlp"))
	s.add(eventPlace, first|5, placeOf(targetLaunch))
	s.add(eventPlace, 70, placeOf(targetNode))
	s.add(eventClone, 71, order.AppendUint64(nil, 70))
	s.add(eventPlace, 1000^9<<hostCallShift, placeOf(targetHostCall))
	b := activity.Batch{
		Launches: []activity.Launch{{Correlation: second | 5}, {Correlation: first | 5}},
		Records:  []activity.Record{{Correlation: second | 6, Node: 71}, {Correlation: first | 6, Node: 71}},
		Calls:    []activity.Call{{Start: 1000, Thread: 8}, {Start: 1000, Thread: 9}},
	}
	s.fillIn(&b, true)
	assert.Equal(t, []activity.Stack{{ID: 1, Frames: []activity.Frame{}, Layer: "mlp"}}, b.Stacks)
	for i := range uint32(2) {
		assert.Equal(t, []uint32{i, i, i}, []uint32{b.Launches[i].Stack, b.Records[i].Stack, b.Calls[i].Stack})
	}
}

func TestAStackFindsItsLaunchAfterTheIDsHaveWrapped(t *testing.T) {
	s := newStackEvents()
	s.add(eventLayer, 1, []byte("mlp"))
	s.add(eventPlace, 5, placeOf(targetLaunch))
	b := activity.Batch{Launches: []activity.Launch{{Correlation: 3<<32 | 5}}}
	s.fillIn(&b, false)
	assert.NotZero(t, b.Launches[0].Stack)
}

func TestDamagedEventsGiveNoStacks(t *testing.T) {
	s := newStackEvents()
	for eventType := uint32(eventFolders); eventType <= eventClone; eventType++ {
		body := []byte{}
		for range 2 * placeSize {
			s.add(eventType, 1, body)
			body = append(body, 0xff)
		}
	}
	b := activity.Batch{Launches: []activity.Launch{{Correlation: 1}}}
	s.fillIn(&b, false)
	assert.Empty(t, b.Stacks)
}
