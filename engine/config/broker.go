package config

// Broker says how to reach a RabbitMQ cluster.
type Broker struct {
	AMQPURL            Secret `json:"amqp_url"                      doc:"The AMQP 0-9-1 address, as amqp://user:password@host:5672/vhost."`
	ManagementURL      string `json:"management_url,omitempty"      doc:"The base URL of the management API."`
	ManagementUsername string `json:"management_username,omitempty" doc:"The management API user."`
	ManagementPassword Secret `json:"management_password,omitempty" doc:"That user's password."`
	StreamPort         int    `json:"stream_port,omitempty"         doc:"The stream protocol port. Defaults to 5552, or 5551 with TLS."`
	TLS                TLS    `json:"tls"                           doc:"TLS for AMQP, streams and the management API."`
}

// TLS names the PEM files of a TLS client. The server is always verified.
type TLS struct {
	Enabled    bool   `json:"enabled,omitempty"     doc:"Use TLS for AMQP and streams, whatever the URL's scheme."`
	CACert     string `json:"ca_cert,omitempty"     doc:"A PEM file of the authorities to trust, in place of the system's."`
	ClientCert string `json:"client_cert,omitempty" doc:"A PEM file with the client's certificate, for mutual TLS."`
	ClientKey  string `json:"client_key,omitempty"  doc:"A PEM file with that certificate's private key."`
}

// Source is the broker to back up, and which of its queues.
type Source struct {
	Broker `json:",inline"`

	Queues Selection `json:"queues" doc:"The queues to back up. Defaults to all." job:"defines"`
}
