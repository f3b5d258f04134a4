package account

import (
	"slices"
	"sort"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// maxUses bounds a list of uses. Past it, the older half are forgotten.
const maxUses = 1 << 13

// A use is a time in which a request kept a device or a thread from others.
type use struct {
	turn
	of uint32 // the device's slot, or the thread
}

// recentUses holds the latest uses, in the order of their ends.
type recentUses []use

func (all *recentUses) add(u use) {
	if len(*all) == maxUses {
		*all = slices.Delete(*all, 0, maxUses/2)
	}
	*all = slices.Insert(*all, all.firstEndingAfter(u.End), u)
}

func (all recentUses) firstEndingAfter(at int64) int {
	return sort.Search(len(all), func(i int) bool { return all[i].End > at })
}

// endingIn returns the uses that end in a time.
func (all recentUses) endingIn(when interval.Interval) []use {
	return all[all.firstEndingAfter(when.Start):all.firstEndingAfter(when.End)]
}
