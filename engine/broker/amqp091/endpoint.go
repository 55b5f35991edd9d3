// Package amqp091 is the AMQP 0-9-1 client, and the only importer of amqp091-go.
package amqp091

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	amqpTLSPort   = 5671
	streamPort    = 5552
	streamTLSPort = 5551
)

// Client is a cluster's addresses and credentials.
type Client struct {
	Host       string
	Port       int
	StreamPort int
	// Username is empty for a certificate or a token, unless [Client.LearnUsername] finds it.
	Username string
	Password config.Secret
	// CertificateLogin means SASL EXTERNAL: the client certificate is the whole login.
	CertificateLogin bool
	// Vhost is the one in the AMQP URL.
	Vhost string
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Management is nil if no management URL is set.
	Management *management.Client

	// plainURL has the amqp scheme: TLS goes beneath the tap, so it is ours to add.
	plainURL config.Secret
}

// NewClient reads the settings and their PEM files. It does not touch the network.
func NewClient(settings config.Broker) (*Client, error) {
	address, urlErr := url.Parse(settings.AMQPURL.Reveal())
	uri, uriErr := amqp.ParseURI(settings.AMQPURL.Reveal())
	if urlErr != nil || uriErr != nil {
		// Either error would quote the URL, password and all.
		return nil, errors.New("amqp_url is not of the form amqp://user:password@host:port/vhost; percent-encode any space or reserved character")
	}
	tlsConfig, err := loadTLS(config.TLS{
		CACert:     cmp.Or(settings.TLS.CACert, uri.CACertFile),
		ClientCert: cmp.Or(settings.TLS.ClientCert, uri.CertFile),
		ClientKey:  cmp.Or(settings.TLS.ClientKey, uri.KeyFile),
	})
	if err != nil {
		return nil, err
	}

	e := &Client{
		Host: uri.Host, Port: uri.Port, StreamPort: cmp.Or(settings.StreamPort, streamPort),
		Username: uri.Username, Password: config.Secret(uri.Password), Vhost: uri.Vhost,
		CertificateLogin: settings.LogsInByCertificate(),
	}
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

// Address returns the AMQP host and port.
func (e *Client) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// Close drops idle management connections.
func (e *Client) Close() {
	if e.Management != nil {
		e.Management.Close()
	}
}

func loadTLS(files config.TLS) (*tls.Config, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if files.CACert != "" {
		pem, err := os.ReadFile(files.CACert)
		if err != nil {
			return nil, fmt.Errorf("read tls.ca_cert: %w", err)
		}
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca_cert: %s holds no PEM certificate; print a DER file as PEM with: openssl x509 -inform der -in %s",
				files.CACert, terminal.Quote(files.CACert))
		}
	}
	if files.ClientCert != "" {
		pair, err := tls.LoadX509KeyPair(files.ClientCert, files.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("load tls.client_cert and tls.client_key, which must be a matching PEM pair with no passphrase: %w", err)
		}
		tlsConfig.Certificates = []tls.Certificate{pair}
	}
	return tlsConfig, nil
}
