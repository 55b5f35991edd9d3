package broker

import (
	"net/url"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// AsManager returns the endpoint with the management API's login for AMQP too.
// It shares the management client, so it needs no Close of its own.
func (e *Endpoint) AsManager() *Endpoint {
	manager := *e
	manager.Username, manager.Password, manager.CertificateLogin = e.Management.Username, e.Management.Password, false
	address := url.URL{Scheme: "amqp", Host: e.Address(), User: url.UserPassword(manager.Username, manager.Password.Reveal())}
	manager.plainURL = config.Secret(address.String())
	return &manager
}
