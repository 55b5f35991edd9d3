package amqp091

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// classify makes a library error match one of the errors of package broker.
func classify(err error) error {
	cause, ok := errors.AsType[*amqp.Error](err)
	if !ok {
		return err
	}
	return &classifiedError{class: classOf(cause), cause: cause}
}

// classOf has to read the reason, because RabbitMQ gives one code to several cases.
func classOf(err *amqp.Error) error {
	says := func(words string) bool { return strings.Contains(err.Reason, words) }
	switch {
	case !err.Server, err.Code == amqp.ConnectionForced:
		return broker.ErrConnectionLost
	case err.Code == amqp.NotFound && strings.HasPrefix(err.Reason, "NOT_FOUND - no "):
		return broker.ErrNotFound
	case err.Code == amqp.NotFound:
		return broker.ErrUnavailable
	case err.Code == amqp.PreconditionFailed && says("running replica on the local node"):
		return broker.ErrNoReplica
	case err.Code == amqp.PreconditionFailed && says("invalid arg 'x-stream-offset'") && says("of queue type"):
		return broker.ErrNotFound // A queue has taken the stream's name.
	case err.Code == amqp.PreconditionFailed && says("delivery acknowledgement on channel"):
		return broker.ErrHeldTooLong
	case err.Code == amqp.ResourceLocked, err.Code == amqp.AccessRefused && says("in exclusive use"):
		return broker.ErrExclusive
	case err.Code == amqp.NotAllowed && strings.HasSuffix(err.Reason, " not found"):
		return broker.ErrNotFound
	case err.Code == amqp.NotAllowed && says("refused for user") && strings.HasSuffix(err.Reason, "'"):
		return broker.ErrVhostDenied // Any other cause, such as a connection limit, follows the user's name.
	case err.Code == amqp.AccessRefused, err.Code == amqp.NotAllowed && says("refused for user"):
		return broker.ErrDenied
	default:
		return broker.ErrAborted
	}
}

type classifiedError struct {
	class error
	cause *amqp.Error
}

func (f *classifiedError) Error() string {
	if errors.Is(f.class, broker.ErrConnectionLost) {
		return "connection lost: " + f.cause.Reason
	}
	if f.cause == amqp.ErrCredentials { // The library's words name a password, which not every login has.
		return "the broker refused the login with 403"
	}
	return fmt.Sprintf("the broker says %d %s", f.cause.Code, f.cause.Reason)
}

func (f *classifiedError) Unwrap() []error { return []error{f.class, f.cause} }

// ErrCredentials is the [broker.ErrDenied] of a dial whose login is refused.
var ErrCredentials error = amqp.ErrCredentials

// IsClosedVhost reports whether a dial failed because the vhost is missing, or closed to the login.
func IsClosedVhost(dialErr error) bool {
	return errors.Is(dialErr, broker.ErrDenied) || errors.Is(dialErr, broker.ErrNotFound)
}

// IsVhostRefusal reports whether a dial got past the login, and failed only
// because its vhost is missing, down, full or closed to the user.
func IsVhostRefusal(dialErr error) bool {
	cause, answered := errors.AsType[*amqp.Error](dialErr)
	return answered && cause.Server && (cause.Code == amqp.NotAllowed || cause.Code == amqp.InternalError)
}

// dialError says why a connection could not be opened, and what to do.
func (e *Client) dialError(vhost string, cause error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, notTLS := errors.AsType[tls.RecordHeaderError](cause)
	refusal, answered := errors.AsType[*amqp.Error](cause)
	var remedy string
	switch {
	case untrusted:
		remedy = broker.UntrustedRemedy
	case notTLS:
		cause, remedy = fmt.Errorf("%w: %w", broker.ErrUnavailable, cause), "Use the broker's TLS port in amqp_url, or turn TLS off"
	case errors.Is(cause, amqp.ErrCredentials):
		cause, remedy = &classifiedError{class: broker.ErrDenied, cause: amqp.ErrCredentials}, e.LoginRemedy()
	case errors.Is(cause, amqp.ErrSASL):
		cause, remedy = &classifiedError{class: broker.ErrDenied, cause: amqp.ErrSASL}, e.MechanismRemedy()
	case errors.Is(cause, amqp.ErrVhost):
		cause = fmt.Errorf("%w: the broker closed the connection after the login, and gave no reason", broker.ErrConnectionLost)
		remedy = "Check that the broker is running, and that the vhost exists and the user has permissions on it"
	case answered && refusal.Server:
		cause = classify(cause)
		remedy = "Check that the vhost exists and that the user has permissions on it"
	case answered:
		cause = classify(cause)
		remedy = "Check that the port speaks AMQP, and whether it wants TLS (tls.enabled) or a client certificate (tls.client_cert)"
	default:
		cause = fmt.Errorf("%w: %w", broker.ErrUnavailable, cause)
		remedy = "Check that the broker is running, and check the host, port and scheme in amqp_url"
	}
	login := fmt.Sprintf("as %q", e.Username)
	if e.Username == "" && e.CertificateLogin {
		login = "by client certificate"
	}
	return fmt.Errorf("could not connect to %s, vhost %q, %s: %w. %s", e.Address(), vhost, login, cause, remedy)
}

// Reply returns the code and text with which the broker refused a request, or 0 for any other error.
func Reply(err error) (code int, text string) {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Code, refusal.Reason
	}
	return 0, ""
}

// IsConversionFailure reports whether the broker ended the connection as it does on a message that it cannot convert.
// It gives no more than "internal error", so there can be other causes.
func IsConversionFailure(err error) bool {
	code, _ := Reply(err)
	return code == amqp.InternalError
}

// IsLoginRefused reports whether a dial failed on its credentials, or on their kind.
func IsLoginRefused(dialErr error) bool {
	return errors.Is(dialErr, amqp.ErrSASL) || errors.Is(dialErr, amqp.ErrCredentials)
}
