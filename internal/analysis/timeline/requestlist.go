package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// listedRequests is the number of requests on one page of the list.
	listedRequests = 100

	// maxSortedByWork is the number of requests that are measured to sort them by their GPU time or queue wait.
	maxSortedByWork = 2048

	// workLag is how many nanoseconds later than its scopes the records of a request may arrive.
	workLag = 500e6
)

// These are the values of [List.Sort].
const (
	sortByStart = "start"
	sortByName  = "name"
	sortByReach = "reach"
	sortByGPU   = "gpu"
	sortByQueue = "queue"
)

// A listEntry is a request with the figures that the list is sorted by. They are copied, because a feed may change
// the request during the sort.
type listEntry struct {
	request *request
	name    string
	start   int64
	reach   int64
	work    int64 // the GPU time or the queue wait, if the list is sorted by one of them
}

// listRequests returns one page of the requests that overlap an interval and match the view's search. It leaves out
// the request batches themselves.
func (s *Snapshot) listRequests(v *View, during interval) (RequestList, error) {
	if v.List.OnlyFailed {
		during = allTime
	}
	entries := s.matchingRequests(v, during)
	list := RequestList{Total: len(entries), Failed: s.countFailed()}

	var compare func(a, b listEntry) int
	switch cmp.Or(v.List.Sort, sortByStart) {
	case sortByStart:
		compare = byStart
	case sortByName:
		compare = func(a, b listEntry) int { return strings.Compare(a.name, b.name) }
	case sortByReach:
		compare = byReach
	case sortByGPU, sortByQueue:
		list.OnlyLongest = len(entries) > maxSortedByWork
		entries = s.measureLongest(entries, v.List.Sort)
		compare = func(a, b listEntry) int { return cmp.Compare(a.work, b.work) }
	default:
		return RequestList{}, fmt.Errorf("the requests cannot be sorted by %.40q", v.List.Sort)
	}
	slices.SortFunc(entries, func(a, b listEntry) int {
		return cmp.Or(compare(a, b), byStart(a, b), cmp.Compare(a.request.id, b.request.id))
	})
	if !v.List.Ascending {
		slices.Reverse(entries)
	}

	list.Sorted = len(entries)
	lastPage := max(len(entries)-1, 0) / listedRequests
	list.Page = min(max(v.List.Page, 0), lastPage)
	list.Offset = list.Page * listedRequests
	page := entries[list.Offset:min(list.Offset+listedRequests, len(entries))]
	list.Rows = s.describeRequests(requestsOf(page))
	return list, nil
}

// countFailed counts the requests of the whole window that have failed, so that a failure stays in sight when a live
// view has moved on.
func (s *Snapshot) countFailed() int {
	failed := map[*request]bool{}
	for r := range s.requests() {
		if r.hasFailed() && !r.isBatch() {
			failed[r] = true
		}
	}
	return len(failed)
}

func byStart(a, b listEntry) int { return cmp.Compare(a.start, b.start) }
func byReach(a, b listEntry) int { return cmp.Compare(a.reach, b.reach) }

func requestsOf(entries []listEntry) []*request {
	requests := make([]*request, len(entries))
	for i := range entries {
		requests[i] = entries[i].request
	}
	return requests
}

// matchingRequests returns each request of the list once, in the order of their ids.
func (s *Snapshot) matchingRequests(v *View, during interval) []listEntry {
	matcher := newMatcher(Filter{Search: v.Search})
	withMatchingItem := s.requestsWithMatchingItem(matcher, during)
	var entries []listEntry
	for r := range s.requests() {
		onCPU, reach := s.times(r)
		if r.isBatch() || !during.overlaps(interval{onCPU.start, onCPU.start + reach}) {
			continue
		}
		if v.List.OnlyFailed && !r.hasFailed() {
			continue
		}
		if matcher.active() && !withMatchingItem[r] && !matcher.foundInRequest(r) {
			continue
		}
		entry := listEntry{request: r, name: *r.name.Load(), start: onCPU.start, reach: reach}
		// A request whose work may still be on its way is ranked as older. Otherwise the list of a busy service
		// would never show any GPU time.
		if v.Follow && r.workEnd.Load() == 0 && entry.start > int64(s.status.End)-workLag {
			entry.start -= workLag
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b listEntry) int { return cmp.Compare(a.request.id, b.request.id) })
	return slices.CompactFunc(entries, func(a, b listEntry) bool { return a.request == b.request })
}

// requestsWithMatchingItem returns the requests that a matching item within an interval counts for.
func (s *Snapshot) requestsWithMatchingItem(m *matcher, during interval) map[*request]bool {
	if !m.active() {
		return nil
	}
	owners := map[*request]bool{}
	for ref := range s.matches(m, selectableKinds, during) {
		owners[ref.request()] = true
	}
	delete(owners, nil)
	served := map[*request]bool{}
	for owner := range owners {
		for r := range owner.served() {
			served[r] = true
		}
	}
	return served
}

// measureLongest keeps the longest requests, as many as are quick to measure, and sets the figure that they are to be
// sorted by.
func (s *Snapshot) measureLongest(entries []listEntry, sort string) []listEntry {
	if len(entries) > maxSortedByWork {
		slices.SortFunc(entries, byReach)
		entries = entries[len(entries)-maxSortedByWork:]
		slices.SortFunc(entries, byStart) // Requests of one time are measured together, from few segments.
	}
	for i, sums := range s.measure(requestsOf(entries)) {
		switch {
		case sort == sortByQueue:
			entries[i].work = sums.queueWait
		case sums.launches > 0:
			entries[i].work = sums.held
		default:
			entries[i].work = sums.busy
		}
	}
	return entries
}
