package viewer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections = 256
	maxHeaderBytes = 64 << 10
)

// Listen serves on address until Close, and returns the URL to open, with the token.
// The address is host:port, or a port alone, which means loopback; port 0 picks one.
// It refuses an address that is not loopback unless there is a token.
func (v *Viewer) Listen(address string) (string, error) {
	at, err := v.resolve(address)
	if err != nil {
		return "", err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ctx.Err() != nil {
		return "", errClosed
	}
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return "", fmt.Errorf("starting the viewer: %w", err)
	}
	server := &http.Server{
		Handler: v, ReadTimeout: v.patience, WriteTimeout: v.patience, IdleTimeout: time.Minute,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0),
	}
	v.servers = append(v.servers, server)
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			v.warn(fmt.Errorf("the viewer has stopped: %w", err))
		}
	}()
	return v.url(*listener.Addr().(*net.TCPAddr)), nil
}

func (v *Viewer) resolve(address string) (*net.TCPAddr, error) {
	full := cmp.Or(address, DefaultAddress)
	if strings.Trim(full, "0123456789") == "" {
		full = "127.0.0.1:" + full
	}
	at, err := net.ResolveTCPAddr("tcp", full)
	if err != nil {
		return nil, fmt.Errorf("the viewer's address is %q: give HOST:PORT or a port: %w", address, err)
	} else if !at.IP.IsLoopback() && v.config.Token == "" {
		return nil, fmt.Errorf("the viewer's address %q is not loopback, so it needs a token", address)
	}
	return at, nil
}

// url names loopback for a listener on all addresses, since that is sure to be one of them.
func (v *Viewer) url(at net.TCPAddr) string {
	if at.IP == nil || at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	u := url.URL{Scheme: "http", Host: at.String(), Path: "/"}
	if v.config.Token != "" {
		u.RawQuery = url.Values{"token": {v.config.Token}}.Encode()
	}
	return u.String()
}
