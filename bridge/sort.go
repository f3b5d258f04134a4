package bridge

import "sort"

// sortRuns sorts by key a list that consists of long runs which are in order, as the work of
// each stream and process is. It moves only what overlaps, and is stable. It returns scratch for reuse.
func sortRuns[T any](list []T, key func(*T) int64, scratch []T) []T {
	var runs []int // where each begins; each is over twice as long as the next
	for at := 0; at < len(list); {
		runs = append(runs, at)
		last := key(&list[at])
		for at++; at < len(list); at++ {
			next := key(&list[at])
			if next < last {
				break
			}
			last = next
		}
		for n := len(runs) - 1; n > 0 && (at == len(list) || runs[n]-runs[n-1] <= 2*(at-runs[n])); n-- {
			scratch = merge(list[runs[n-1]:at], runs[n]-runs[n-1], key, scratch)
			runs = runs[:n]
		}
	}
	return scratch
}

// merge sorts a list whose parts before and from middle are in order.
func merge[T any](list []T, middle int, key func(*T) int64, scratch []T) []T {
	right, rightKey := middle, key(&list[middle])
	to := sort.Search(middle, func(i int) bool { return key(&list[i]) > rightKey })
	scratch = append(scratch[:0], list[to:middle]...)
	for i := range scratch {
		for leftKey := key(&scratch[i]); right < len(list) && rightKey < leftKey; to++ {
			list[to] = list[right]
			if right++; right < len(list) {
				rightKey = key(&list[right])
			}
		}
		list[to] = scratch[i]
		to++
	}
	return scratch
}
