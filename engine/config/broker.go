package config

import (
	"cmp"
	"errors"
	"math"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Broker says how to reach a RabbitMQ cluster.
type Broker struct {
	AMQPURL            Secret `json:"amqp_url"                      doc:"The AMQP 0-9-1 address, as amqp://user:password@host:5672/vhost. Without a password, the client logs in with tls.client_cert."`
	ManagementURL      string `json:"management_url,omitempty"      doc:"The base URL of the management API."`
	ManagementUsername string `json:"management_username,omitempty" doc:"The management API user. Defaults to the user of amqp_url, with its password."`
	ManagementPassword Secret `json:"management_password,omitempty" doc:"The password of the management API user."`
	ManagementToken    Secret `json:"management_token,omitempty"    doc:"An OAuth 2 access token for the management API, in place of a user and password."`
	StreamPort         int    `json:"stream_port,omitempty"         doc:"The stream protocol port. Defaults to 5552, or 5551 with TLS."`
	TLS                TLS    `json:"tls"                           doc:"TLS for AMQP, streams and the management API."`
}

// TLS names the PEM files of a TLS client. The server is always verified.
type TLS struct {
	Enabled    bool   `json:"enabled,omitempty"     doc:"Use TLS for AMQP and streams, whatever the URL's scheme."`
	CACert     string `json:"ca_cert,omitempty"     doc:"A PEM file of the authorities to trust, in place of the system's."`
	ClientCert string `json:"client_cert,omitempty" doc:"A PEM file with the client's certificate, for mutual TLS."`
	ClientKey  string `json:"client_key,omitempty"  doc:"A PEM file with the client certificate's private key."`
}

// Source is the broker to back up, and which of its queues.
type Source struct {
	Broker `json:",inline"`

	Queues Selection `json:"queues" doc:"The queues to back up. Defaults to all." job:"defines"`
}

// Validate checks the source section.
func (s Source) Validate() error {
	return errors.Join(s.ValidateWithManagement("source"), s.Queues.Validate("source.queues"))
}

// ValidateWithManagement is [Broker.Validate] for work that needs the management API.
func (b Broker) ValidateWithManagement(path string) error {
	f := findings{section: path}
	f.include(b.Validate(path))
	if b.ManagementURL == "" {
		f.add("management_url", "is missing, and is needed to find queues and definitions. Set it to the management API's URL, such as http://host:15672")
	}
	return f.err()
}

// Address returns the AMQP host and port, which hold no secret. It is empty if
// the URL is not valid.
func (b Broker) Address() string {
	u, err := b.parseAMQPURL()
	if err != nil {
		return ""
	}
	port := "5672"
	if b.UsesTLS() {
		port = "5671"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// UsesTLS reports whether AMQP and stream connections are encrypted.
func (b Broker) UsesTLS() bool {
	return b.TLS.Enabled || hasScheme(b.AMQPURL.Reveal(), "amqps")
}

func hasScheme(address, scheme string) bool {
	return strings.HasPrefix(strings.ToLower(address), scheme+"://")
}

// Validate checks the connection settings; path is their place in the job.
func (b Broker) Validate(path string) error {
	f := findings{section: path}
	if u, err := b.parseAMQPURL(); err != nil {
		f.add("amqp_url", "%v", err)
	} else {
		b.checkAMQPLogin(&f, u)
	}
	b.checkManagement(&f)
	inRange(&f, "stream_port", b.StreamPort, 0, math.MaxUint16)
	if b.TLS.ClientCert != "" && b.TLS.ClientKey == "" {
		f.add("tls.client_key", "is missing. Set it to the file with the private key of client_cert")
	}
	if b.TLS.ClientKey != "" && b.TLS.ClientCert == "" {
		f.add("tls.client_cert", "is missing. Set it to the file with the certificate of client_key")
	}
	// A failure to open the "file" would print the key.
	if strings.Contains(b.TLS.CACert+b.TLS.ClientCert+b.TLS.ClientKey, "-----BEGIN") {
		f.add("tls", "has the contents of a PEM file where a path belongs. Set the path of the file instead")
	}
	return f.err()
}

// parseAMQPURL never passes on net/url's errors, which quote the password.
func (b Broker) parseAMQPURL() (*url.URL, error) {
	const form = "Write amqp://user:password@host:5672/vhost" //nolint:gosec // It is a form, not a credential.
	text := b.AMQPURL.Reveal()
	if text == "" {
		return nil, errors.New("is missing. " + form)
	}
	if !hasScheme(text, "amqp") && !hasScheme(text, "amqps") {
		return nil, errors.New("does not start with amqp:// or amqps://. " + form)
	}
	u, err := url.Parse(text)
	// An @ past the host means that a bare / or ? cut the password short.
	if err != nil || strings.ContainsAny(text, " #") || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errors.New("is not a valid URL. " + form +
			", and percent-encode any space or @ : / ? # % in the user, password and vhost")
	}
	if !hasHost(u) {
		return nil, errors.New("has no host, or a port outside 1 to 65535. " + form)
	}
	return u, nil
}

func hasHost(u *url.URL) bool {
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16)
	return u.Hostname() != "" && err == nil && port > 0
}

func (b Broker) checkManagement(f *findings) {
	if b.ManagementURL == "" {
		return
	}
	u, err := url.Parse(b.ManagementURL)
	switch {
	case strings.Contains(b.ManagementURL, "@"):
		f.add("management_url", "holds credentials. Move them to management_username and management_password")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || !hasHost(u):
		f.add("management_url", "is not an http or https URL. Write it as http://host:15672")
	case u.RawQuery != "" || u.Fragment != "":
		f.add("management_url", "must be the base URL. Remove the ? or # and everything after it")
	}
	b.checkManagementLogin(f)
}

// tokenForm is what an Authorization header can carry after "Bearer" (RFC 6750).
var tokenForm = regexp.MustCompile(`^[\w.~+/-]+=*$`)

// BearerToken returns management_token without the scheme and the white space
// that come along when it is copied from a header or a file.
func (b Broker) BearerToken() Secret {
	words := strings.Fields(b.ManagementToken.Reveal())
	if len(words) > 0 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	return Secret(strings.Join(words, " "))
}

// LogsInByCertificate reports whether AMQP and streams use SASL EXTERNAL: the URL
// asks for it, or has no password where there is a client certificate.
func (b Broker) LogsInByCertificate() bool {
	u, err := b.parseAMQPURL()
	if err != nil {
		return false
	}
	if mechanism := u.Query().Get("auth_mechanism"); mechanism != "" {
		return strings.EqualFold(mechanism, "external")
	}
	_, hasPassword := u.User.Password()
	return !hasPassword && b.presentsCertificate(u)
}

func (b Broker) presentsCertificate(amqpURL *url.URL) bool {
	return b.UsesTLS() && (b.TLS.ClientCert != "" || amqpURL.Query().Get("certfile") != "")
}

func (b Broker) checkAMQPLogin(f *findings, amqpURL *url.URL) {
	if !b.LogsInByCertificate() {
		return
	}
	if _, hasPassword := amqpURL.User.Password(); hasPassword {
		f.add("amqp_url", "has a password, which auth_mechanism=external does not use. Remove the password or auth_mechanism")
	}
	if !b.presentsCertificate(amqpURL) {
		f.add("amqp_url", "asks for auth_mechanism=external, which logs in by a client certificate. "+
			"Use amqps://, and set tls.client_cert and tls.client_key")
	}
}

// ManagementLogin returns the management API's user and password. They are those of the AMQP URL
// if no part of another login is given, so that one user's password is never sent under another's name.
func (b Broker) ManagementLogin() (username string, password Secret) {
	u, err := b.parseAMQPURL()
	if err != nil || u.User.Username() == "" || b.ManagementUsername != "" || b.ManagementPassword != "" || b.ManagementToken != "" {
		return b.ManagementUsername, b.ManagementPassword
	}
	text, _ := u.User.Password()
	if text == "" {
		return "", ""
	}
	return u.User.Username(), Secret(text)
}

func (b Broker) checkManagementLogin(f *findings) {
	switch username, password := b.ManagementLogin(); {
	case b.ManagementToken == "":
		if _, err := b.parseAMQPURL(); err != nil && username == "" && password == "" {
			return // The URL may hold the login, and has an error of its own.
		}
		if username == "" {
			f.add("management_username", "is missing. Set it to the management API user, or set management_token")
		}
		if password == "" {
			f.add("management_password", "is missing. Set it to the management API user's password, or set management_token")
		}
	case b.ManagementUsername != "" || b.ManagementPassword != "":
		f.add("management_token", "cannot be combined with a user and password. Remove the token, or remove management_username and management_password")
	case !tokenForm.MatchString(b.BearerToken().Reveal()):
		f.add("management_token", "is not a bearer token. Set only the access token, on one line, without quotes or the JSON around it")
	}
}
