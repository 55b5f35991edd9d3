package testbed

import (
	"fmt"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The administrator of every broker. The password is unlike any other text, so that a test can
// search for it in output and state.
const (
	Username = "admin"
	Password = "pw-7c1e9b-testbed"
)

// A Broker is the address of a running RabbitMQ node, which another process may own.
type Broker struct {
	Version  string
	NodeName string
	Certs    Certs
	// Issuer is nil unless the broker is [Options.Passwordless].
	Issuer *Issuer `json:"-"`
	// OldestVersion is the oldest release in the node's cluster.
	OldestVersion string

	AMQPPort, AMQPTLSPort             int
	StreamPort, StreamTLSPort         int
	ManagementPort, ManagementTLSPort int

	// Dir holds the node's configuration, data and log.
	Dir string
	// Program is the path of rabbitmq-server.
	Program string
	// ErlangDir is the folder of the erl that runs it.
	ErlangDir string
	EPMDPort  int
}

// AMQPURL returns the administrator's URL for vhost.
func (b *Broker) AMQPURL(vhost string) string {
	return URL("amqp", Username, Password, b.AMQPPort, vhost)
}

// AMQPTLSURL returns the administrator's URL for vhost on the TLS listener.
func (b *Broker) AMQPTLSURL(vhost string) string {
	return URL("amqps", Username, Password, b.AMQPTLSPort, vhost)
}

// ManagementURL returns the base URL of the management API, without credentials.
func (b *Broker) ManagementURL() string { return "http://" + Addr(b.ManagementPort) }

// ManagementTLSURL is [Broker.ManagementURL] on the TLS listener.
func (b *Broker) ManagementTLSURL() string { return "https://" + Addr(b.ManagementTLSPort) }

// URL builds a broker URL for any user and loopback port, such as a proxy's.
func URL(scheme, username, password string, port int, vhost string) string {
	return fmt.Sprintf("%s://%s@%s/%s", scheme, url.UserPassword(username, password), Addr(port), url.PathEscape(vhost))
}

// Dial connects to vhost as the administrator, without heartbeats, which a busy machine can miss.
func (b *Broker) Dial(vhost string) (_ *amqp.Connection, err error) {
	address, settings := b.AMQPURL(vhost), amqp.Config{Dial: amqp.DefaultDial(Patience)}
	if b.Issuer != nil {
		address, settings.SASL = b.AMQPTLSURL(vhost), []amqp.Authentication{new(amqp.ExternalAuth)}
		if settings.TLSClientConfig, err = b.Certs.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return amqp.DialConfig(address+"?heartbeat=0", settings)
}
