package exporters

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
)

// reconnectWait is how long a request waits for a broken connection to mend.
const reconnectWait = 100 * time.Millisecond

// promptReconnection makes gRPC notice a collector's return at once. By itself
// it waits up to two minutes between attempts, and fails every request meanwhile.
func promptReconnection() []grpc.DialOption {
	pace := backoff.DefaultConfig
	pace.MaxDelay = 2 * time.Second
	return []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: pace, MinConnectTimeout: max(5*time.Second, Timeout())}),
		grpc.WithChainUnaryInterceptor(reconnectFirst),
		grpc.WithDisableServiceConfig(), // its DNS query can take seconds, even for localhost
	}
}

func reconnectFirst(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if conn.GetState() == connectivity.TransientFailure {
		conn.ResetConnectBackoff()
		wait, cancel := context.WithTimeout(ctx, reconnectWait)
		conn.WaitForStateChange(wait, connectivity.TransientFailure)
		cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
