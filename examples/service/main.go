// Service is an HTTP service that runs a toy network on the GPU, traced with
// OpenTelemetry and otelgpu.
//
//	curl -X POST 'localhost:8080/infer?n=3'     # 3 layers, on two streams
//	curl -X POST 'localhost:8080/generate?n=8'  # 8 launches of a graph
//
// Its live timeline is at http://localhost:8080/debug/gpu/.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/otlp"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/view"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	flag.Parse()
	if err := run(*address); err != nil {
		log.Fatal(err)
	}
}

func run(address string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	shutdown, err := otlp.Setup(ctx, otlp.WithServiceName("example-service"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shutdown(ctx)) }()

	page, err := view.New(view.WithConsole(console))
	if err != nil {
		return err
	}
	gpu, err := otelgpu.Start(ctx, page.Attach()) // before the first CUDA call
	if err != nil {
		log.Print("running without GPU spans: ", err)
	}
	defer func() { err = errors.Join(err, gpu.Shutdown(ctx)) }()

	m, err := loadModel()
	if err != nil {
		return fmt.Errorf("loading the model: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /infer", handle(m.infer))
	mux.Handle("POST /generate", handle(m.generate))
	all := http.NewServeMux()
	all.Handle("/", otelhttp.NewHandler(gpu.Middleware(mux), "server"))
	all.Handle("/debug/gpu/", page) // outside the tracing, or it would show itself
	return serve(ctx, address, all)
}

// console answers what is typed into the timeline's console.
func console(_ context.Context, line string) (string, error) {
	if line != "goroutines" {
		return "", errors.New(`the one command is "goroutines"`)
	}
	return strconv.Itoa(runtime.NumGoroutine()), nil
}

func handle(compute func(input []float32, n int) ([]float32, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, err := strconv.Atoi(r.FormValue("n"))
		if err != nil || n < 1 || n > 10_000 {
			http.Error(w, "n must be a number from 1 to 10000", http.StatusBadRequest)
			return
		}
		output, err := compute(noise(2, width, 1), n)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, output[:4])
	}
}

func serve(ctx context.Context, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
