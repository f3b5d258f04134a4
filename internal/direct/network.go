package direct

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
)

// quietWait is how long a request may take before that is news.
const quietWait = 2 * time.Second

// Network sends requests where the OTEL_* variables say, and waits until each is settled.
type Network struct {
	// Waiting, if set, is told once why the export is held up.
	Waiting func(string)

	clients    exporters.Clients
	told       sync.Once
	rejected   int64
	rejection  error // the first
	metricsErr error
}

// Dial sets up the exporters without waiting for the collector. warn hears of
// trouble that does not stop the export.
func Dial(ctx context.Context, warn func(error)) (*Network, error) {
	clients, err := exporters.Dial(ctx, warn)
	if err != nil {
		return nil, err
	}
	return &Network{clients: clients}, nil
}

func (n *Network) String() string { return n.clients.String() }

// Traces keeps a partial success for Close, since the next request may be taken whole.
func (n *Network) Traces(ctx context.Context, spans exporters.Spans) error {
	if n.clients.Traces == nil {
		return nil
	}
	v, err := n.send(ctx, "spans", n.clients.TracesTarget, func() error { return n.clients.SendSpans(ctx, spans) })
	if v.Outcome != exporters.Accepted {
		return err
	}
	if n.rejected += v.Rejected; n.rejection == nil {
		n.rejection = err
	}
	return nil
}

// Metrics keeps its error for Close, so that it costs no spans.
func (n *Network) Metrics(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if n.clients.Metrics != nil && n.metricsErr == nil {
		_, n.metricsErr = n.send(ctx, "metrics", n.clients.MetricsTarget, func() error { return n.clients.Metrics.Export(ctx, metrics) })
	}
	return nil
}

// send returns an error unless all was accepted.
func (n *Network) send(ctx context.Context, what string, to exporters.Target, try func() error) (exporters.Verdict, error) {
	var slowTold sync.WaitGroup
	slowTold.Add(1)
	slow := time.AfterFunc(quietWait, func() {
		defer slowTold.Done()
		n.tell(fmt.Sprintf("waiting for %v, which is slow or busy", to))
	})
	v, err := exporters.Retry(ctx, try, func(v exporters.Verdict, err error) {
		if v.Outcome == exporters.Unreachable {
			n.tell(fmt.Sprintf("cannot reach %v; trying for up to 10 s", to))
		}
	})
	if !slow.Stop() {
		slowTold.Wait()
	}
	switch {
	case v.Outcome == exporters.Accepted && v.Rejected == 0:
		return v, nil
	case ctx.Err() != nil:
		return v, ctx.Err()
	}
	return v, to.Explain(what, err)
}

func (n *Network) tell(text string) {
	if n.Waiting != nil {
		n.told.Do(func() { n.Waiting(text) })
	}
}

// Close closes the connections, and reports rejected spans and a failure to send metrics.
func (n *Network) Close(ctx context.Context) (err error) {
	if n.rejected > 0 {
		err = fmt.Errorf("%d spans were rejected: %w", n.rejected, n.rejection)
	}
	return errors.Join(err, n.metricsErr, n.clients.Close(ctx))
}
