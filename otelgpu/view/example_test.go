package view_test

import (
	"context"
	"log"
	"net/http"

	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/view"
)

func Example() {
	ctx := context.Background()
	page, err := view.New(view.WithTraceLink("http://localhost:16686/trace/{trace_id}"))
	if err != nil {
		log.Print("running without the viewer: ", err)
	}
	gpu, err := otelgpu.Start(ctx, page.Attach())
	if err != nil {
		log.Print("running without GPU spans: ", err)
	}
	defer gpu.Shutdown(ctx)
	http.Handle("/debug/gpu/", page)
}
