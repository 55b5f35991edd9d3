package stream

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestABacklogsLastFewBytesAreRead(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	ours, dialErr := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	theirs, acceptErr := listener.Accept()
	if err := errors.Join(dialErr, acceptErr, listener.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })

	s := &socket{TCPConn: ours, lookEvery: silenceLimit}
	s.expectBacklog()
	// The bytes come after several looks, and on a socket that stays open.
	const sent = "the end"
	time.AfterFunc(10*backlogPoll, func() { _, _ = io.WriteString(theirs, sent) })
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(s, got); err != nil || string(got) != sent {
		t.Errorf("read %q, %v", got, err)
	}
}
