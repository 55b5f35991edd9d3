package cloud

import (
	"cmp"
	"net/http"
	"time"
)

// Options tunes transfers. The zero value has the defaults.
type Options struct {
	// Stall is how long a request may move no bytes. The default is a minute.
	Stall time.Duration
	// Backoff is the first pause between attempts; each is twice the last. The
	// default is 100 ms.
	Backoff time.Duration
	// PartBytes is the most that one request uploads. The default is 64 MiB.
	PartBytes int64
	// Transport is copied for its proxy, dialer and trusted roots. The default
	// is [http.DefaultTransport].
	Transport *http.Transport
}

func (o Options) stall() time.Duration   { return cmp.Or(o.Stall, time.Minute) }
func (o Options) backoff() time.Duration { return cmp.Or(o.Backoff, 100*time.Millisecond) }
func (o Options) partBytes() int64       { return cmp.Or(o.PartBytes, 64<<20) }

// idleConnections is enough that concurrent small requests need no new handshakes.
const idleConnections = 256

// Client returns the HTTP client for a driver, which ends stalled requests. It
// has no other deadline, since a large transfer may rightly take hours.
func (o Options) Client() *http.Client {
	standard, _ := http.DefaultTransport.(*http.Transport)
	transport := cmp.Or(o.Transport, standard).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	// Checksums and offsets are those of the stored bytes.
	transport.DisableCompression = true
	// HTTP/2 would put all transfers on one connection, and retry on it after a stall.
	transport.Protocols, transport.TLSNextProto = new(http.Protocols), nil
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	return &http.Client{
		Transport: watchdog{next: transport, stall: o.stall()},
		// Following one would turn a write into a read, or send credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
