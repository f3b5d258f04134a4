package summary

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

const (
	// topLength is the length of the lists of what took most time.
	topLength = 3

	// maxLayers bounds the layers whose time an open summary keeps.
	maxLayers = 64
)

// A NamedTime is the device time of one kernel name or one folded layer.
type NamedTime struct {
	Name     string
	Duration int64
}

// layerTimes has the device time of each folded layer of a summary.
type layerTimes struct {
	list       []NamedTime
	overflowed bool // A layer is missing, and may be the largest.
}

func (t *layerTimes) add(item *work.Item) {
	if item.Stack == nil || item.Stack.Layer == "" || t.overflowed {
		return
	}
	for i := range t.list {
		if t.list[i].Name == item.Stack.Layer {
			t.list[i].Duration += item.Duration()
			return
		}
	}
	if len(t.list) == maxLayers {
		*t = layerTimes{overflowed: true}
		return
	}
	t.list = append(t.list, NamedTime{item.Stack.Layer, item.Duration()})
}

// topNames returns the names that took most time. It is nil while the children are the records as they are.
func (c *children) topNames() []NamedTime {
	if !c.overflowed {
		return nil
	}
	list := make([]NamedTime, len(c.groups))
	for i := range c.groups {
		sum := c.groups[i].sum()
		list[i] = NamedTime{sum.Label(), sum.Duration}
	}
	return topOf(list)
}

// topOf sorts a list, and returns its longest times.
func topOf(list []NamedTime) []NamedTime {
	slices.SortStableFunc(list, func(a, b NamedTime) int { return cmp.Compare(b.Duration, a.Duration) })
	return list[:min(len(list), topLength)]
}
