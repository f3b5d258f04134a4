// Package bridge turns activity records into spans and measurements.
//
// This package is not a stable API. It is exported for the other packages of this module, and may change in any
// release. Services use package otelgpu; only [Detail] and its values are promised, through otelgpu.Detail.
//
// A [Bridge] serves one process, and a [Node] the devices of a machine. They know no vendor, read no clock and start
// no goroutine: the times of the batches drive them. They hand their results to a [Sink], and show the joined work
// to each [Observer]. All of their memory is bounded.
//
// Start reading at [Bridge.Process]. It drives these stages, which are in the folder internal:
//
//   - join finds the launch and the scope of each record, and the stage naming names the scope's operation.
//   - cost shares out the time and energy of the devices, and ties hardware counters to work.
//   - summary sums the records of one parent span, device and window, and fits the result into the budgets.
//     It also makes the spans of ranges and request batches, and each member's share of a batch.
//   - account says where the whole time of each request went, and diagnose makes findings of that. It also says
//     what limited the work of a summary or a kernel.
//   - meter gathers the values of metrics between two measurements.
//
// The file spans.go gives what the stages have finished its names and attributes. Under [DetailTop] and [DetailAll]
// the count and the duration of a summary equal the sums over its children. The shares of a request batch add up
// to its device time exactly.
//
// In light mode a run of launches takes the place of a record, and passes the same stages (light.go). Its time is
// held time, which has attributes and metrics of its own.
package bridge
