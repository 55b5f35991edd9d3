// Package broker has what every client of RabbitMQ shares: the endpoint, errors,
// names, and how releases differ. It does not touch the network.
package broker

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Endpoint is a cluster's addresses and login, for a client of any messaging protocol.
type Endpoint struct {
	Host             string
	Port, StreamPort int
	// Username is empty for a certificate or a token, until a client has asked the broker.
	Username string
	Password config.Secret
	// CertificateLogin means SASL EXTERNAL: the client certificate is the whole login.
	CertificateLogin bool
	// Vhost is the virtual host in the AMQP URL.
	Vhost string
	// TLS is nil for plain connections.
	TLS *tls.Config
}

// Address returns the AMQP host and port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// UntrustedRemedy is what to do about a certificate that fails verification, on any of the broker's ports.
const UntrustedRemedy = "Set tls.ca_cert to the authority that signed the broker's certificate, and use a host name that the certificate lists"

// LoginRemedy is what to do about a login that the broker refused.
func (e Endpoint) LoginRemedy() string {
	switch at, expired := TokenExpiry(e.Password); {
	case e.CertificateLogin:
		return "Check that the broker has a user named as in tls.client_cert (its ssl_cert_login_from setting picks the name), " +
			"and that its ssl_options.verify is verify_peer"
	case expired:
		return "Put a new token in amqp_url: the token expired at " + at.Format(time.RFC3339) + ", and must last as long as the job"
	default:
		return "Correct the user and password in amqp_url"
	}
}

// MechanismRemedy is what to do about a broker that does not offer this kind of login.
func (e Endpoint) MechanismRemedy() string {
	if e.CertificateLogin {
		return "Write a user and password in amqp_url, because the broker takes no login by certificate. " +
			"Or enable the broker's rabbitmq_auth_mechanism_ssl plugin, and add EXTERNAL to its auth_mechanisms"
	}
	return "Remove the user and password from amqp_url, because the broker takes no passwords. Then set tls.client_cert and tls.client_key"
}

// TokenExpiry reports whether secret is a JSON web token whose time has passed. It
// verifies nothing, and serves only to explain a refusal.
func TokenExpiry(secret config.Secret) (at time.Time, expired bool) {
	_, rest, _ := strings.Cut(secret.Reveal(), ".")
	encoded, _, _ := strings.Cut(rest, ".")
	var claims struct{ Exp int64 }
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp == 0 {
		return time.Time{}, false
	}
	at = time.Unix(claims.Exp, 0).UTC()
	return at, !time.Now().Before(at)
}

// LoadTLS reads the PEM files.
func LoadTLS(files config.TLS) (*tls.Config, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if files.CACert != "" {
		pem, err := os.ReadFile(files.CACert)
		if err != nil {
			return nil, fmt.Errorf("could not read tls.ca_cert: %w. Check the path and the file's permissions", err)
		}
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca_cert: %s holds no PEM certificate. If the file is in DER form, convert it with: openssl x509 -inform der -in %s",
				files.CACert, terminal.Quote(files.CACert))
		}
	}
	if files.ClientCert != "" {
		pair, err := tls.LoadX509KeyPair(files.ClientCert, files.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("could not load tls.client_cert and tls.client_key: %w. Use a matching pair of PEM files with no passphrase", err)
		}
		tlsConfig.Certificates = []tls.Certificate{pair}
	}
	return tlsConfig, nil
}
