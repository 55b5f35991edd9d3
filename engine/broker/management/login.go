package management

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const whoamiPath = "/whoami"

var (
	// ErrLoginRefused means that the API takes no call at all from this login. It is
	// not [IsDenied], which callers take for a missing permission and work around.
	ErrLoginRefused = errors.New("the management API refused the login")
	// ErrTokenExpired is an [ErrLoginRefused] that waiting cannot fix.
	ErrTokenExpired = errors.New("management_token expired")
)

// Login is who the calls are made as: a user with a password, or a token's bearer.
type Login struct {
	// Username is empty for a token, whose user only [Client.Whoami] knows.
	Username string
	// Secret is the password or the token.
	Secret config.Secret

	fromAMQPURL bool
}

func loginOf(settings config.Broker) Login {
	if token := settings.BearerToken(); token != "" {
		return Login{Secret: token}
	}
	username, password := settings.ManagementLogin()
	return Login{Username: username, Secret: password, fromAMQPURL: settings.ManagementPassword == ""}
}

// IsToken reports whether the login has its tags and permissions from a token's scopes.
func (l Login) IsToken() bool { return l.Username == "" }

// Setting names the setting that chooses the login.
func (l Login) Setting() string {
	if l.IsToken() {
		return "management_token"
	}
	return "management_username"
}

// String names the login in a sentence.
func (l Login) String() string {
	if l.IsToken() {
		return "the user of management_token"
	}
	return fmt.Sprintf("user %q", l.Username)
}

// GrantRemedy says how to let the login back up a vhost that is closed to it. It
// may end in a command, so nothing should follow it on its line.
func (l Login) GrantRemedy(vhost string) string {
	if l.IsToken() {
		return "get a management_token whose scopes give read permission on the vhost"
	}
	return fmt.Sprintf(`give %s permissions with: rabbitmqctl set_permissions --vhost=%s -- %s '^rabbitmq-backup\.' '.*' '.*'`,
		l, terminal.Quote(vhost), terminal.Quote(l.Username))
}

func (l Login) authorize(request *http.Request) {
	if l.IsToken() {
		request.Header.Set("Authorization", "Bearer "+l.Secret.Reveal())
	} else {
		request.SetBasicAuth(l.Username, l.Secret.Reveal())
	}
}

// checkLogin follows a 401, which is the answer both to a missing permission and to
// a login that has stopped working. Only the second also gets a 401 from /whoami.
func (c *Client) checkLogin(ctx context.Context, denial error) error {
	err := c.send(ctx, http.MethodGet, whoamiPath, nil, nil)
	status, answered := errors.AsType[*StatusError](err)
	switch {
	case answered && status.Code == http.StatusUnauthorized:
		return c.loginRefused(status.Reason)
	case err == nil, answered && !isTransient(err): // A proxy may hide the path.
		return denial
	default:
		return err
	}
}

func (c *Client) loginRefused(reason string) error {
	refused := fmt.Errorf("%w at %s (401 %s)", ErrLoginRefused, c.base, reason)
	switch at, expired := broker.TokenExpiry(c.Login.Secret); {
	case c.Login.fromAMQPURL:
		return fmt.Errorf("%w. Check the password in amqp_url, and that %s has the management tag. "+
			"For another login, set management_username and management_password, or management_token", refused, c.Login)
	case !c.Login.IsToken():
		return fmt.Errorf("%w. Check management_password, and that %s has the management tag. "+
			"If the API takes only OAuth 2 tokens, set management_token instead", refused, c.Login)
	case expired:
		return fmt.Errorf("%w: %w at %s. Get a token that lasts as long as the job, and run the job again", refused, ErrTokenExpired, at.Format(time.RFC3339))
	default:
		return fmt.Errorf("%w. Check that management_token is still valid, is meant for this broker, "+
			"and has a scope such as rabbitmq.tag:monitoring. The broker's log has the cause", refused)
	}
}
