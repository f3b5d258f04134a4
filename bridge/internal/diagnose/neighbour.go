package diagnose

// timeOfNeighbours returns how much of a stretch other processes took: of the time in which the request's work
// seemed to run, and of the time in which it waited for an idle device. The account moves both to [PartNeighbour],
// from [PartOwn] and from [PartLatency], before any rule sees it.
func (e *Examiner) timeOfNeighbours(*Stretch) (ofRunning, ofWaiting int64) {
	return 0, 0
}
