package summary

import "fmt"

// This file tells which of the steps that the hook finds are the same step on all ranks.
//
// Their numbers do while the ranks count alike. But a rank may skip an update, run out of batches before the others,
// or train something of its own, and its numbers then stay off. So a step is known by the last collective of the job
// before the update that precedes it, wherever that collective is a new one.

// stepKeys follows the training steps of one process. The zero value is ready for use.
type stepKeys struct {
	// These belong to the step that began last.
	number uint64
	scope  uint64
	key    string

	// beforeUpdate is the sequence number of the job's last collective before that step's update, or zero.
	beforeUpdate uint64

	// used is the highest sequence number that has made a key.
	used uint64
}

// begin takes the scope of a step, and returns what all ranks call that step. It returns nothing if that is unknown.
// A step that was mistaken begins again with the same number, and keeps its key.
func (k *stepKeys) begin(scope, number uint64) string {
	// A number that has been passed would lead into the trace of an earlier step.
	if number == 0 || number < k.number {
		return ""
	}
	k.scope = scope
	if number == k.number {
		return k.key
	}
	if number == k.number+1 && k.beforeUpdate > k.used {
		k.used = k.beforeUpdate
		k.key = fmt.Sprint("step after ", k.used)
	} else {
		k.key = fmt.Sprint("step ", number)
	}
	k.number = number
	k.beforeUpdate = 0
	return k.key
}
