// Package otelgpu shows a Go service's GPU work in its traces and metrics.
//
//	gpu, err := otelgpu.Start(ctx) // usable, and inert, even when err != nil
//	defer gpu.Shutdown(ctx)
//
//	err = gpu.Do(ctx, func(ctx context.Context) error { return model.Run(ctx, input) })
//
// Kernels, copies and graphs that are launched inside [Session.Do] become spans
// under ctx's span, through the service's own providers. [Session.Middleware]
// and package grpcgpu do that for every request.
//
// A scope belongs to one goroutine. A worker that launches for a request calls
// Do itself, with that request's context.
package otelgpu
