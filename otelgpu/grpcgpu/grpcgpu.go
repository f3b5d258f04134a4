// Package grpcgpu runs a gRPC server's calls in otelgpu scopes:
//
//	grpc.NewServer(
//		grpc.StatsHandler(otelgrpc.NewServerHandler()),
//		grpc.ChainUnaryInterceptor(grpcgpu.UnaryServerInterceptor(gpu)),
//		grpc.ChainStreamInterceptor(grpcgpu.StreamServerInterceptor(gpu)),
//	)
//
// The operation is the call's method, such as "models.Ranker/Rank".
package grpcgpu

import (
	"context"
	"strings"

	"google.golang.org/grpc"

	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
)

type config struct {
	scope      []otelgpu.ScopeOption
	pinStreams bool
}

// An Option sets up an interceptor.
type Option interface{ apply(*config) }

type option func(*config)

func (o option) apply(c *config) { o(c) }

// WithScopeOptions labels every call's scope.
func WithScopeOptions(options ...otelgpu.ScopeOption) Option {
	return option(func(c *config) { c.scope = append(c.scope, options...) })
}

// WithPinnedStreams runs each streaming call in one scope, which pins a thread
// for as long as the stream lasts.
func WithPinnedStreams() Option { return option(func(c *config) { c.pinStreams = true }) }

func newConfig(options []Option) (c config) {
	for _, o := range options {
		o.apply(&c)
	}
	return c
}

func (c config) labels(method string) []otelgpu.ScopeOption {
	return append([]otelgpu.ScopeOption{otelgpu.WithOperation(strings.TrimPrefix(method, "/"))}, c.scope...)
}

// UnaryServerInterceptor runs each unary call in a scope, and so on a pinned
// thread; see [otelgpu.Session.Do] for what that means for iter.Pull.
func UnaryServerInterceptor(gpu *otelgpu.Session, options ...Option) grpc.UnaryServerInterceptor {
	c := newConfig(options)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		ctx, release := gpu.Bind(ctx, c.labels(info.FullMethod)...)
		defer release()
		return handler(ctx, request)
	}
}

// StreamServerInterceptor labels each stream's context and pins no thread: the
// handler calls gpu.Do with that context around each step that uses the GPU.
func StreamServerInterceptor(gpu *otelgpu.Session, options ...Option) grpc.StreamServerInterceptor {
	c := newConfig(options)
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		serve := func(ctx context.Context) error { return handler(server, labelledStream{stream, ctx}) }
		if c.pinStreams {
			return gpu.Do(stream.Context(), serve, c.labels(info.FullMethod)...)
		}
		return serve(otelgpu.Label(stream.Context(), c.labels(info.FullMethod)...))
	}
}

type labelledStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s labelledStream) Context() context.Context { return s.ctx }
