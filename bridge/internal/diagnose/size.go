package diagnose

import "reflect"

// HeapBytes returns the memory that the digest refers to, for an observer that keeps many digests within a budget.
func (g *Digest) HeapBytes() int64 {
	size := sliceBytes(g.sum.behind) + sliceBytes(g.sum.findings)
	for i := range g.sum.findings {
		f := &g.sum.findings[i]
		size += sliceBytes(f.Traces) + sliceBytes(f.Evidence.Causes)
		for _, cause := range f.Evidence.Causes {
			size += int64(len(cause.Name))
		}
	}
	return size
}

func sliceBytes[T any](s []T) int64 { return int64(cap(s)) * int64(reflect.TypeFor[T]().Size()) }
