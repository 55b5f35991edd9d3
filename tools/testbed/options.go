package testbed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// defaultPlugins leaves out federation on purpose, so that tests can meet a target that lacks a plugin.
var defaultPlugins = []string{
	"rabbitmq_management", "rabbitmq_stream", "rabbitmq_stream_management", "rabbitmq_shovel",
	"rabbitmq_consistent_hash_exchange", "rabbitmq_amqp1_0",
}

// Options configure a private broker. The zero value gives one like the shared source.
type Options struct {
	// Program is RabbitMQ4 unless set.
	Program Program
	// Config holds lines of rabbitmq.conf, which override the test bed's.
	Config []string
	// Plugins are enabled beside the test bed's. One that listens needs a loopback address and a
	// [FreePort] in Config.
	Plugins []string
	// RequireClientCert makes every TLS listener refuse clients that have no certificate.
	RequireClientCert bool
	// Passwordless makes AMQP and streams take only client certificates, and the management API
	// only the tokens of [Broker.Issuer]. The client certificate is the administrator's.
	Passwordless bool
}

// release returns what the node at index runs.
func (o Options) release(index int) Program {
	program := cmp.Or(o.Program, RabbitMQ4)
	if index > 0 && program == RabbitMQ4 {
		return cmp.Or(peerRelease, program)
	}
	return program
}

// enabledPlugins returns the text of the enabled_plugins file.
func (o Options) enabledPlugins() string {
	plugins := slices.Concat(defaultPlugins, o.Plugins)
	if o.Passwordless {
		plugins = append(plugins, "rabbitmq_auth_mechanism_ssl", "rabbitmq_auth_backend_oauth2")
	}
	return "[" + strings.Join(plugins, ", ") + "].\n"
}

// configuration returns the rabbitmq.conf of b, one of the given peers.
func (o Options) configuration(b *Broker, peers []*Node) string {
	lines := []string{
		"default_user = " + Username,
		"default_pass = " + Password,
		"listeners.tcp.1 = " + Addr(b.AMQPPort),
		"listeners.ssl.1 = " + Addr(b.AMQPTLSPort),
		"management.tcp.ip = " + Host,
		fmt.Sprint("management.tcp.port = ", b.ManagementPort),
		"management.ssl.ip = " + Host,
		fmt.Sprint("management.ssl.port = ", b.ManagementTLSPort),
		"stream.listeners.tcp.1 = " + Addr(b.StreamPort),
		"stream.listeners.ssl.1 = " + Addr(b.StreamTLSPort),
		"stream.advertised_host = localhost",
		"log.console = true",
		"log.console.use_colors = off",
		"log.file = false",
	}
	lines = append(lines, o.tlsLines("ssl_options", b.Certs)...)
	lines = append(lines, o.tlsLines("management.ssl", b.Certs)...)
	if o.Passwordless {
		lines = append(lines, b.Issuer.configuration()...)
	}
	if len(peers) > 1 {
		lines = append(lines, "cluster_formation.peer_discovery_backend = classic_config")
		for i, peer := range peers {
			lines = append(lines, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, peer.NodeName))
		}
	}
	return strings.Join(append(lines, o.Config...), "\n") + "\n"
}

func (o Options) tlsLines(section string, certs Certs) []string {
	return []string{
		section + ".cacertfile = " + certs.CA,
		section + ".certfile = " + certs.ServerCert,
		section + ".keyfile = " + certs.ServerKey,
		section + ".verify = verify_peer",
		fmt.Sprint(section, ".fail_if_no_peer_cert = ", o.RequireClientCert),
	}
}
