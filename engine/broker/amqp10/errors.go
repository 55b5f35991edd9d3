package amqp10

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
	codec "terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// maxDescription keeps an error readable.
const maxDescription = 600

var (
	errClosed      = fmt.Errorf("%w: the connection is closed", broker.ErrConnectionLost)
	errNoAnswer    = fmt.Errorf("%w: the broker did not answer in %v. Check the broker's health and the network", broker.ErrConnectionLost, requestTimeout)
	errNotSpoken   = fmt.Errorf("%w: the port does not speak AMQP 1.0", broker.ErrAborted)
	errNoMechanism = fmt.Errorf("%w: the broker does not offer this kind of login", broker.ErrDenied)
	errLogin       = fmt.Errorf("%w: the broker refused the login", broker.ErrDenied)
)

// refusal is an error that the broker sent. It matches one of the errors of package broker.
type refusal struct{ condition, description string }

// refusalIn reads the error field of a frame that ends a link, a session or a connection.
func refusalIn(field codec.Encoded) error {
	var fields [2]codec.Encoded
	if _, _, ok := field.Composite(fields[:]); !ok {
		return fmt.Errorf("%w: the broker hung up, and gave no reason", broker.ErrConnectionLost)
	}
	return &refusal{condition: fields[0].Text(), description: fields[1].Text()}
}

func (r *refusal) Error() string {
	// A crash is described by a stack trace, whose binaries can be a message's content.
	line, _, _ := strings.Cut(r.description, "\n")
	line, _, _ = strings.Cut(line, "<<")
	return fmt.Sprintf("the broker says %s: %.*s", r.condition, maxDescription, line)
}

// Unwrap has to read the description, because RabbitMQ gives one condition to several cases.
func (r *refusal) Unwrap() error {
	says := func(words string) bool { return strings.Contains(r.description, words) }
	switch condition := strings.TrimPrefix(r.condition, "amqp:"); {
	case condition == "connection:forced", says("Connection forced"):
		return broker.ErrConnectionLost
	case condition == "not-found", condition == "resource-deleted":
		return broker.ErrNotFound
	case condition == "resource-locked", says("in exclusive use"), says("exclusive access"):
		return broker.ErrExclusive
	case condition == "unauthorized-access":
		return broker.ErrDenied
	case condition == "illegal-state", says("is down"), says("Could not operate on"):
		return broker.ErrUnavailable
	default:
		return broker.ErrAborted
	}
}

// dialError says why a connection could not be opened, and what to do.
func dialError(e broker.Endpoint, vhost string, cause error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, answered := errors.AsType[*refusal](cause)
	var remedy string
	switch {
	case untrusted:
		remedy = broker.UntrustedRemedy
	case errors.Is(cause, errLogin):
		remedy = e.LoginRemedy()
	case errors.Is(cause, errNoMechanism):
		remedy = e.MechanismRemedy()
	case errors.Is(cause, broker.ErrAborted) && !answered:
		remedy = "Check that the broker is RabbitMQ 4 or later, and that any proxy before it passes AMQP 1.0"
	case answered, errors.Is(cause, broker.ErrConnectionLost): // The broker gives no reason when it refuses a vhost.
		remedy = "Check that the broker is running, that the vhost exists, that the user has permissions on it, and that the limits on connections leave room for one more"
	default:
		cause = fmt.Errorf("%w: %w", broker.ErrUnavailable, cause)
		remedy = "Check that the broker is running, and check the host, port and scheme in amqp_url"
	}
	return fmt.Errorf("could not connect to %s, vhost %q, over AMQP 1.0: %w. %s", e.Address(), vhost, cause, remedy)
}
