package testbed

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Host is the address on which everything in the test bed listens.
const Host = "127.0.0.1"

// Ports come from below the range that the kernel hands to outgoing connections, so that a
// restarting server finds its port still free.
const (
	firstPort = 16000
	portCount = 16000
)

// Addr returns the loopback address with the given port.
func Addr(port int) string { return net.JoinHostPort(Host, strconv.Itoa(port)) }

// PortOf returns the port of a TCP listener.
func PortOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// FreePort returns a TCP port on which nothing listens, and which no other user of the test bed
// gets until the test ends. Left unused, it is an address that refuses connections.
func FreePort(tb testing.TB) int {
	tb.Helper()
	var claims portClaims
	tb.Cleanup(claims.release)
	var port int
	check(tb, claims.claim(tb.Context(), &port))
	return port
}

// portClaims reserves TCP ports among processes by holding the UDP port of the same number, a
// lock that the kernel drops when its holder dies.
type portClaims struct{ locks []io.Closer }

func (c *portClaims) claim(ctx context.Context, ports ...*int) error {
	for _, port := range ports {
		if *port = c.next(ctx); *port == 0 {
			return errors.Join(errors.New("no free port on loopback"), ctx.Err())
		}
	}
	return nil
}

func (c *portClaims) next(ctx context.Context) int {
	var config net.ListenConfig
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		lock, err := config.ListenPacket(ctx, "udp", Addr(port))
		if err != nil {
			continue
		}
		if taken(ctx, port) {
			_ = lock.Close()
			continue
		}
		c.locks = append(c.locks, lock)
		return port
	}
	return 0
}

func taken(ctx context.Context, port int) bool {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", Addr(port))
	return err != nil || listener.Close() != nil
}

func (c *portClaims) release() {
	for _, lock := range c.locks {
		_ = lock.Close()
	}
	c.locks = nil
}

// accepts fails until a server of the test bed has begun to listen.
func accepts(ctx context.Context, port int) error {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", Addr(port))
	if err != nil {
		return err
	}
	return conn.Close()
}
