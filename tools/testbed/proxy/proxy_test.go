package proxy_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echoProxy returns a proxy to a server that repeats what it hears.
func echoProxy(t *testing.T) *proxy.Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Addr(0))
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return proxy.New(t, testbed.PortOf(listener))
}

func echo(t *testing.T, p *proxy.Proxy, size int) error {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", p.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	data := make([]byte, size)
	if _, err := conn.Write(data); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, data)
	return err
}

func TestDropAfterCutsOnceAtTheExactByte(t *testing.T) {
	t.Parallel()
	p := echoProxy(t)
	p.DropAfter(proxy.ToClient, 10)
	if err := echo(t, p, 100); err == nil || p.Bytes(proxy.ToClient) != 10 {
		t.Fatalf("%d bytes passed, with error %v", p.Bytes(proxy.ToClient), err)
	}
	must(t, echo(t, p, 100))
}

func TestStallHoldsTrafficUntilHealed(t *testing.T) {
	t.Parallel()
	p := echoProxy(t)
	p.StallAfter(proxy.ToServer, 10)
	done := make(chan error)
	go func() { done <- echo(t, p, 100) }()
	testbed.Eventually(t, func() error {
		if !p.Stalled() {
			return errors.New("not stalled")
		}
		return nil
	})
	if passed := p.Bytes(proxy.ToServer); passed != 10 {
		t.Errorf("%d bytes passed, want 10", passed)
	}
	p.Heal()
	must(t, <-done)
}

func TestRefusedConnectionsAreCounted(t *testing.T) {
	t.Parallel()
	p := echoProxy(t)
	p.Refuse()
	if echo(t, p, 1) == nil {
		t.Error("a refused connection worked")
	}
	p.Heal()
	must(t, echo(t, p, 1))
	if got := p.Accepted(); got != 2 {
		t.Errorf("accepted %d connections, want 2", got)
	}
}

func TestDelayHoldsEachRoundTrip(t *testing.T) {
	t.Parallel()
	const latency = 50 * time.Millisecond
	p := echoProxy(t)
	p.Delay(latency)
	start := time.Now()
	must(t, echo(t, p, 1))
	if took := time.Since(start); took < latency {
		t.Errorf("the round trip took %s", took)
	}
}
