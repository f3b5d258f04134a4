package direct

import (
	"context"

	"github.com/otelgpu/opentelemetry-gpu/internal/queue"
)

// The queue is in a package of its own, so that services link it without this one.
type (
	Queue = queue.Queue
	Lane  = queue.Lane
)

// DialQueue is [queue.Dial].
func DialQueue(ctx context.Context, warn func(error)) (*Queue, error) { return queue.Dial(ctx, warn) }

// NewQueue is [queue.ToFile].
func NewQueue(to Destination, warn func(error)) *Queue { return queue.ToFile(to, "the output", warn) }
