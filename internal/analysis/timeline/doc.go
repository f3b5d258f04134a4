// Package timeline keeps a bounded window of recent activity in memory, and answers the viewer's questions about it.
//
// Start with [Window] in window.go. The types of the questions and answers are in protocol.go.
//
// # What the window holds
//
// An item is a device record, a run of light mode (runs.go), a scope, a counter sample or a log line. Each item lies
// in a row of a lane, such as a stream or a thread (lane.go). Each lane belongs to a group, which is a process or the
// machine's devices (group.go).
//
// The window is a queue of segments (segment.go). A segment holds the items that arrived in one stretch of time, in
// chunks by row, together with the names, requests and sites (sites.go) that those items refer to. Evicting the
// oldest segment therefore frees all the memory that was charged to it.
//
// # Writing
//
// A feed (feed.go) observes one bridge or node, and adds items to the newest segment under the window's lock.
//
// # Reading
//
// What has been written never changes. A [Snapshot] therefore holds the lock only to copy the headers of the newest
// segment and the open scopes. Each of its methods answers one question: Frame (frame.go), Panels (panels.go),
// Details (details.go), Step (step.go), Matches (matches.go), Request (measure.go), Flame (flame.go) and
// Processes (export.go).
//
// A request's account and findings come from the bridge. The window only sums and keeps them (diagnosis.go).
// Package ranks compares the ranks of a job for it (ranks.go).
package timeline
