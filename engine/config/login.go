package config

import (
	"net/url"
	"regexp"
	"strings"
)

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

func (b Broker) checkManagementLogin(f *findings) {
	switch {
	case b.ManagementToken == "":
		if b.ManagementUsername == "" {
			f.add("management_username", "is missing. Set it to the management API user, or set management_token")
		}
		if b.ManagementPassword == "" {
			f.add("management_password", "is missing. Set it to the management API user's password, or set management_token")
		}
	case b.ManagementUsername != "" || b.ManagementPassword != "":
		f.add("management_token", "cannot be combined with a user and password. Remove the token, or remove management_username and management_password")
	case !tokenForm.MatchString(b.BearerToken().Reveal()):
		f.add("management_token", "is not a bearer token. Set only the access token, on one line, without quotes or the JSON around it")
	}
}
