package clitest

import (
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	serverTLS = "  tls:\n    enabled: true\n    ca_cert: ${CA}\n"
	mutualTLS = serverTLS + "    client_cert: ${CLIENT_CERT}\n    client_key: ${CLIENT_KEY}\n"
)

// useTLS names only TLS ports, so that whatever works has worked over TLS.
func (s *shell) useTLS(role string, v *testbed.VHost) {
	s.use(role, v)
	s.export(role+"_ADDRESS", testbed.Addr(v.Broker.AMQPTLSPort))
	s.export(role+"_API", v.Broker.ManagementTLSURL())
	s.export(role+"_STREAM_PORT", v.Broker.StreamTLSPort)
	s.export("CA", v.Broker.Certs.CA)
	s.export("CLIENT_CERT", v.Broker.Certs.ClientCert)
	s.export("CLIENT_KEY", v.Broker.Certs.ClientKey)
}

func restoreWith(tls string) string {
	return strings.Replace(restoreYAML, targetYAML, targetYAML+tls, 1)
}

// TestLoginsWithoutPasswords has the broker that demands a client certificate.
func TestTLS(t *testing.T) {
	t.Parallel()
	s, source, target := newShell(t), testbed.Source(t).VHost(t), testbed.Target(t).VHost(t)
	fill(t, source, testbed.Stream, 20, "events")
	fill(t, source, testbed.Quorum, 30, "orders")

	s.useTLS("SOURCE", source)
	taken := s.backUp(backupYAML+serverTLS+"backup: {stream_enabled: true}\n", "")
	wantEqual(t, "protocol", taken.Queues[0].Protocol, "stream")
	s.run("backup -b with-certificate -c "+s.file(backupYAML+mutualTLS+"backup: {stream_enabled: true}\n"), 0, "complete: 50 messages")
	s.useTLS("TARGET", target)
	restored := s.restore(restoreWith(serverTLS), "")
	wantEqual(t, "sent over the stream protocol", restored.Queues[0].Delivery["stream_protocol"], 20)
	wantEqual(t, "last of the stream", testbed.Numbers(target.ReadStream(t, "events", 20))[19], 19)
	target.DrainInOrder(t, "orders", 30)

	s.export("SOURCE_API", "https://"+testbed.Addr(source.Broker.ManagementPort))
	s.run("definitions-export -c "+s.file(backupYAML+serverTLS), 1, "management_url").wantOneError()
	s.useTLS("SOURCE", source)

	// Each broker has an authority of its own.
	s.export("CA", target.Broker.Certs.CA)
	s.write("backup.yaml", backupYAML+serverTLS)
	s.run("backup -c backup.yaml -b second", 1, "certificate", "ca_cert").wantOneError()
	s.export("SOURCE_API", source.Broker.ManagementURL())
	s.run("backup -c backup.yaml -b second", 1, "certificate", "ca_cert", "management_url: uses http://").wantOneError()
	s.export("CA", source.Broker.Certs.CA)
	s.write("restore.yaml", restoreWith(serverTLS))
	s.run("restore -c restore.yaml --restart", 1, "certificate", "ca_cert")
	s.run("definitions-export -c restore.yaml", 1, "certificate", "ca_cert").wantOneError()
}

// These are the grants that the guides give.
func TestLeastPrivilegeUsers(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s, source := newShell(t), b.VHost(t)
		source.Exchange(t, "shop", "topic")
		queues := map[string]string{"orders": testbed.Classic, "payments": testbed.Quorum, "events": testbed.Stream}
		for name, queueType := range queues {
			source.Declare(t, name, queueType, nil)
			source.Bind(t, name, "shop", "#")
		}
		source.Publish(t, "shop", "sold", 10, testbed.Numbered(0, 0))
		const own = `^rabbitmq-backup\.`
		s.use("SOURCE", source)
		s.login("SOURCE", source.User(t, testbed.Permissions{Configure: own, Write: `^(rabbitmq-backup\..*|payments)$`, Read: ".*"}, "monitoring"))
		logs := s.run("backup -c "+s.file(backupYAML), 0, "complete: 30 messages").stderr.String()
		wantNoText(t, logs, "cannot")
		s.login("SOURCE", source.User(t, testbed.Permissions{Read: ".*"}, "management"))
		s.run("backup -b read-only -c "+s.file(backupYAML), 3, "partial: 20 messages", `"payments"`, own)

		// The topology needs all three permissions, but no administrator.
		target := b.VHost(t)
		s.use("TARGET", target)
		s.login("TARGET", target.User(t, testbed.FullAccess, "policymaker"))
		s.restore(restoreYAML, "")
		target.DrainInOrder(t, "orders", 10)
		target.DrainInOrder(t, "payments", 10)

		const again = "  restore_definitions: false\n  on_nonempty_queue: append\n"
		s.login("TARGET", target.User(t, testbed.Permissions{Configure: own, Write: ".*", Read: own + "|^events$"}, "management"))
		s.restore(restoreYAML+again, "")
		target.DrainInOrder(t, "orders", 10)
		target.DrainInOrder(t, "payments", 10)
		wantEqual(t, "last of the stream", testbed.Numbers(target.ReadStream(t, "events", 20))[19], 9)
	})
}
