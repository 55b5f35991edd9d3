package amqp091

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

// ErrUnknownUsername means that a certificate's user is needed, and cannot be learned.
var ErrUnknownUsername = errors.New("cannot tell which user the client certificate logs in as. " +
	"If that user is on the broker or in the backup, write its name in amqp_url without a password, as in amqps://user@host")

// userInRefusal is how every release words the refusals that name the user. AMQP has no other way to ask.
var userInRefusal = regexp.MustCompile(`(?s)(?:refused for user|but authenticated user was) '(.*)'`)

// LearnUsername sets Username where the broker chooses it, from a certificate or
// from a token that stands for the password. It must precede concurrent use.
// Failures to connect are left for the job's own calls to report.
func (e *Client) LearnUsername(ctx context.Context) error {
	if !e.CertificateLogin && e.Username != "" {
		return nil
	}
	switch name := e.askUsername(ctx); {
	case name != "" && e.Username != "" && name != e.Username:
		return fmt.Errorf("amqp_url names user %q, but the client certificate logs in as %q. Remove the user from amqp_url", e.Username, name)
	case name != "":
		e.Username = name
	case e.Username == "" && e.CertificateLogin && e.Management != nil:
		return e.findCertificateUser(ctx)
	}
	return nil
}

// askUsername needs a vhost that exists, even if the user has no permissions on it.
func (e *Client) askUsername(ctx context.Context) string {
	err := e.provokeRefusal(ctx, e.Vhost)
	if errors.Is(err, broker.ErrNotFound) && e.Management != nil {
		if vhosts, _ := e.Management.Vhosts(ctx); len(vhosts) > 0 {
			err = e.provokeRefusal(ctx, vhosts[0])
		}
	}
	_, text := Reply(err)
	if match := userInRefusal.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// provokeRefusal publishes under another user's id, so that the broker's refusal names our user.
// A user with the impersonator tag is not refused, and during an alarm the broker does not answer.
func (e *Client) provokeRefusal(ctx context.Context, vhost string) error {
	conn, err := e.Dial(ctx, vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.notifyBlocked(func(string, bool) { conn.Abort() })
	const nobody = broker.OwnPrefix + "whoami"
	return conn.TryPublish(ctx, TrialMessage{RoutingKey: nobody, UserID: nobody})
}

// findCertificateUser looks among the broker's users for the names in the certificate.
// Only an administrator sees the users, and only an administrator's restore grants by name.
func (e *Client) findCertificateUser(ctx context.Context) error {
	var found []string
	for _, name := range namesIn(e.TLS.Certificates[0].Leaf) {
		switch exists, err := e.Management.HasUser(ctx, name); {
		case management.IsDenied(err):
			return nil
		case err != nil:
			return err
		case exists:
			found = append(found, name)
		}
	}
	if len(found) != 1 {
		return ErrUnknownUsername
	}
	e.Username = found[0]
	return nil
}

// namesIn returns what the broker's ssl_cert_login_from may pick.
func namesIn(cert *x509.Certificate) []string {
	// Subject.String would put the attributes in an order of its own.
	var subject pkix.RDNSequence
	_, _ = asn1.Unmarshal(cert.RawSubject, &subject) // The certificate has been parsed once.
	names := slices.Concat([]string{subject.String(), cert.Subject.CommonName}, cert.DNSNames, cert.EmailAddresses)
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
