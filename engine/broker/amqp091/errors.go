package amqp091

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

// classify ties a client error to one of the errors above.
func classify(err error) error {
	if err == nil {
		return nil
	}
	cause, ok := errors.AsType[*amqp.Error](err)
	if !ok {
		return err
	}
	return &failure{class: classOf(cause), cause: cause}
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
	case err.Code == amqp.AccessRefused, err.Code == amqp.NotAllowed && says("refused for user"):
		return broker.ErrDenied
	default:
		return broker.ErrAborted
	}
}

type failure struct {
	class error
	cause *amqp.Error
}

func (f *failure) Error() string {
	if errors.Is(f.class, broker.ErrConnectionLost) {
		return "connection lost: " + f.cause.Reason
	}
	if f.cause == amqp.ErrCredentials { // The library's words name a password, which not every login has.
		return "the broker refused the login with 403"
	}
	return fmt.Sprintf("the broker says %d %s", f.cause.Code, f.cause.Reason)
}

func (f *failure) Unwrap() []error { return []error{f.class, f.cause} }

// ErrCredentials is the [ErrDenied] of a dial whose login is refused.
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
	refusal, answered := errors.AsType[*amqp.Error](cause)
	var remedy string
	switch {
	case untrusted:
		remedy = management.UntrustedRemedy
	case errors.Is(cause, amqp.ErrCredentials):
		cause, remedy = &failure{class: broker.ErrDenied, cause: amqp.ErrCredentials}, e.LoginRemedy()
	case errors.Is(cause, amqp.ErrSASL):
		cause, remedy = &failure{class: broker.ErrDenied, cause: amqp.ErrSASL}, e.MechanismRemedy()
	case errors.Is(cause, amqp.ErrVhost):
		cause = fmt.Errorf("%w: it was closed after the login, with no reason given", broker.ErrConnectionLost)
		remedy = "check that the broker is running, and that the vhost exists and the user has permissions on it"
	case answered && refusal.Server:
		cause = classify(cause)
		remedy = "check that the vhost exists and that the user has permissions on it"
	case answered:
		cause = classify(cause)
		remedy = "check that the port speaks AMQP, and whether it wants TLS (tls.enabled) or a client certificate (tls.client_cert)"
	default:
		cause = fmt.Errorf("%w: %w", broker.ErrUnavailable, cause)
		remedy = "check that the broker is running, and the host, port and scheme in amqp_url"
	}
	return fmt.Errorf("connect to %s, vhost %q, %s: %w; %s", e.Address(), vhost, e.describeLogin(), cause, remedy)
}

func (e *Client) describeLogin() string {
	if e.Username == "" && e.CertificateLogin {
		return "by client certificate"
	}
	return fmt.Sprintf("as %q", e.Username)
}

// LoginRemedy is what to do about a login that AMQP or the stream port refused.
func (e *Client) LoginRemedy() string {
	switch at, expired := management.TokenExpiry(e.Password); {
	case e.CertificateLogin:
		return "check that the broker has a user named as in tls.client_cert, by the rule of its ssl_cert_login_from, " +
			"and that its ssl_options.verify is verify_peer"
	case expired:
		return "the token expired at " + at.Format(time.RFC3339) + ", so get one that outlasts the job"
	default:
		return "correct the user and password in amqp_url"
	}
}

// MechanismRemedy is what to do about a broker that does not offer this kind of login.
func (e *Client) MechanismRemedy() string {
	if e.CertificateLogin {
		return "the broker takes no login by certificate, so write a user and password in amqp_url, " +
			"or enable its rabbitmq_auth_mechanism_ssl plugin and add EXTERNAL to its auth_mechanisms"
	}
	return "the broker takes no passwords, so remove the user and password from amqp_url, and set tls.client_cert and tls.client_key"
}
