// Package bridge turns activity records into spans and metrics.
//
// It joins each record to its launch and scope, sums the records of one host
// span, device and window into a summary, fits the summary's children into the
// budgets, and hands the result to a [Sink]. It knows no vendor, reads no clock
// and starts no goroutine: the batches' own times drive it.
//
// Under [DetailTop] and [DetailAll] a summary's count and duration equal the
// sums over its children. All of its memory is bounded.
package bridge
