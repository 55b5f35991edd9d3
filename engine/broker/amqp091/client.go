// Package amqp091 is the AMQP 0-9-1 client, and the only importer of amqp091-go.
package amqp091

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	amqpTLSPort   = 5671
	streamPort    = 5552
	streamTLSPort = 5551
)

// Client dials one cluster.
type Client struct {
	broker.Endpoint

	// Management is nil if no management URL is set.
	Management *management.Client

	// plainURL always has the amqp scheme, because we add TLS ourselves, beneath the tap.
	plainURL config.Secret
	distance *distance
	// bodies is the room for the large bodies that are arriving.
	bodies *semaphore.Weighted
}

// NewClient reads the settings and their PEM files. It does not touch the network.
func NewClient(settings config.Broker) (*Client, error) {
	address, urlErr := url.Parse(settings.AMQPURL.Reveal())
	uri, uriErr := amqp.ParseURI(settings.AMQPURL.Reveal())
	if urlErr != nil || uriErr != nil {
		// Either error would quote the URL, password and all.
		return nil, errors.New("amqp_url is not of the form amqp://user:password@host:port/vhost. Correct it, and percent-encode any space or reserved character")
	}
	tlsConfig, err := broker.LoadTLS(config.TLS{
		CACert:     cmp.Or(settings.TLS.CACert, uri.CACertFile),
		ClientCert: cmp.Or(settings.TLS.ClientCert, uri.CertFile),
		ClientKey:  cmp.Or(settings.TLS.ClientKey, uri.KeyFile),
	})
	if err != nil {
		return nil, err
	}

	e := &Client{distance: new(distance), bodies: semaphore.NewWeighted(bodyBytes), Endpoint: broker.Endpoint{
		Host: uri.Host, Port: uri.Port, StreamPort: cmp.Or(settings.StreamPort, streamPort),
		Username: uri.Username, Password: config.Secret(uri.Password), Vhost: uri.Vhost,
		CertificateLogin: settings.LogsInByCertificate(),
	}}
	if e.CertificateLogin {
		e.Username, e.Password = address.User.Username(), "" // Not the library's default, "guest".
	}
	if settings.UsesTLS() {
		e.TLS = tlsConfig.Clone()
		e.TLS.ServerName = cmp.Or(uri.ServerName, uri.Host)
		e.StreamPort = cmp.Or(settings.StreamPort, streamTLSPort)
		if address.Port() == "" {
			e.Port = amqpTLSPort
		}
	}
	if settings.ManagementURL != "" {
		e.Management = management.New(settings, tlsConfig)
	}
	address.Scheme, address.Host = "amqp", e.Address()
	e.plainURL = config.Secret(address.String())
	return e, nil
}

// Close drops idle management connections.
func (e *Client) Close() {
	if e.Management != nil {
		e.Management.Close()
	}
}

// AsManager returns a client that uses the management API's login for AMQP too,
// with a token as the password. It shares the management client, so it needs no Close.
func (e *Client) AsManager() *Client {
	login := e.Management.Login
	if e.CertificateLogin && !login.IsToken() && login.Username == e.Username {
		return e
	}
	manager := *e
	manager.Username, manager.Password, manager.CertificateLogin = login.Username, login.Secret, false
	address := url.URL{Scheme: "amqp", Host: e.Address(), User: url.UserPassword(login.Username, login.Secret.Reveal())}
	manager.plainURL = config.Secret(address.String())
	return &manager
}

// AdmitsManager reports whether AMQP takes the management API's login. A broker may
// take only certificates there, or tokens only over HTTP.
func (e *Client) AdmitsManager(ctx context.Context) bool {
	conn, err := e.AsManager().Dial(ctx, e.Vhost)
	if err == nil {
		conn.Close()
	}
	return !IsLoginRefused(err)
}
