package amqp091

import (
	"context"
	"errors"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// AsManager returns the endpoint with the management API's login for AMQP too,
// where a token goes as the password. It shares the management client, so it
// needs no Close of its own.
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
	return !errors.Is(err, amqp.ErrSASL) && !errors.Is(err, amqp.ErrCredentials)
}
