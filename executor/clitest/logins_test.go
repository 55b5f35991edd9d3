package clitest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

const (
	passwordlessYAML = `
  amqp_url: ${URL}
  management_url: ${API}
  management_token: ${TOKEN}
  stream_port: ${STREAM_PORT}
  tls: {ca_cert: "${CA}", client_cert: "${CLIENT_CERT}", client_key: "${CLIENT_KEY}"}
`
	passwordlessBackup = "backup_id: first\n" + diskYAML + "source:" + passwordlessYAML + `  queues: {vhosts: ["${SOURCE_VHOST}"]}` + "\n"
	// passwordlessRestore ends inside restore.
	passwordlessRestore = "backup_id: first\n" + diskYAML + "target:" + passwordlessYAML + `restore:
  vhost_mapping: {"${SOURCE_VHOST}": "${TARGET_VHOST}"}
`
)

// passwordless is a shell with a source vhost and a user of its own, on a broker
// that takes no password. The target vhost is yet to be created.
type passwordless struct {
	*shell

	broker         *testbed.Broker
	source, target *testbed.VHost
	user           string
	certs          testbed.Certs
}

func newPasswordless(t *testing.T, b *testbed.Broker) *passwordless {
	t.Helper()
	s := &passwordless{shell: newShell(t), broker: b, source: b.VHost(t), target: b.ExpectVHost(t, testbed.UniqueName("target"))}
	s.user = s.source.User(t, testbed.FullAccess).Name
	s.certs = b.Certs.For(t, s.user)
	s.export("URL", "amqps://"+testbed.Addr(b.AMQPTLSPort))
	s.export("API", b.ManagementTLSURL())
	s.export("TOKEN", b.Issuer.Token("job", testbed.AllScopes, time.Hour))
	s.export("STREAM_PORT", b.StreamTLSPort)
	s.export("SOURCE_VHOST", s.source.Name)
	s.export("TARGET_VHOST", s.target.Name)
	s.present(s.certs)
	s.write("backup.yaml", passwordlessBackup)
	s.write("restore.yaml", passwordlessRestore)
	return s
}

func (s *passwordless) present(certs testbed.Certs) {
	s.export("CA", certs.CA)
	s.export("CLIENT_CERT", certs.ClientCert)
	s.export("CLIENT_KEY", certs.ClientKey)
}

// fillSigned gives the source a queue "signed" of three messages that carry the user's id.
func (s *passwordless) fillSigned(user string) {
	s.t.Helper()
	s.source.Declare(s.t, "signed", testbed.Classic, nil)
	s.source.Publish(s.t, "", "signed", 3, func(n int) amqp.Publishing { return amqp.Publishing{UserId: user, Body: testbed.Body(n, 0)} })
}

// enterTarget lets the test's own administrator into the vhost that a restore created.
func (s *passwordless) enterTarget() *testbed.VHost {
	s.t.Helper()
	s.target.Grant(s.t, testbed.Username, testbed.FullAccess)
	return s.target
}

func TestLoginsWithoutPasswords(t *testing.T) {
	t.Parallel()
	node := testbed.PrivateBroker(t, testbed.Options{Passwordless: true, RequireClientCert: true})
	b := node.Broker
	b.API(t, http.MethodPut, testbed.Path("users", testbed.Username), map[string]string{"password_hash": "", "tags": "administrator,impersonator"}, nil)
	t.Run("other settings", func(t *testing.T) { testSubjectsAndTokensOverAMQP(t, b) })
	t.Run("alarm", func(t *testing.T) { testCertificateLoginDuringAnAlarm(t, node) })
	for name, test := range map[string]func(*testing.T, *testbed.Broker){
		"round trip":     testPasswordlessRoundTrip,
		"user ids":       testCertificateUserIDs,
		"refusals":       testRefusedLogins,
		"no certificate": testMissingClientCertificate,
		"narrow token":   testNarrowToken,
		"expiry mid-job": testTokenExpiresMidJob,
		"empty target":   testCertificateUserIsRestored,
		"terraform":      testPasswordlessTerraform,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

func testPasswordlessRoundTrip(t *testing.T, b *testbed.Broker) {
	s := newPasswordless(t, b)
	fill(t, s.source, testbed.Stream, 20, "events")
	fill(t, s.source, testbed.Quorum, 30, "orders")
	s.fillSigned(s.user)
	// Only AMQP can create this binding, and AMQP does not take the token.
	s.source.Exchange(t, "sorter", "headers")
	must(t, s.source.Channel(t).QueueBind("orders", "", "sorter", false, amqp.Table{"x-match": "all", "flag": nil}))
	must(t, streamtest.Client(t, config.Broker{
		AMQPURL: config.Secret("amqps://" + testbed.Addr(b.AMQPTLSPort) + "/" + s.source.Name), StreamPort: b.StreamTLSPort,
		TLS: config.TLS{CACert: s.certs.CA, ClientCert: s.certs.ClientCert, ClientKey: s.certs.ClientKey},
	}).StoreOffset(t.Context(), "events", "app", 7))

	token := b.Issuer.Token("job", testbed.AllScopes, time.Hour)
	s.export("TOKEN", "Bearer "+token+"\n")
	s.run("backup -c backup.yaml --dry-run", 0, "orders")
	wantEqual(t, "protocol", s.backUp(passwordlessBackup, "").Queues[0].Protocol, "stream")
	s.run("restore -c restore.yaml --dry-run", 0)
	p := s.run("restore -v -c restore.yaml", 0, `"app"`)
	wantNoText(t, p.stdout.String()+p.stderr.String()+s.read("backups/first/manifest.json"), token)

	target := s.enterTarget()
	wantEqual(t, "last of the stream", testbed.Numbers(target.ReadStream(t, "events", 20))[19], 19)
	wantEqual(t, "user_id", target.Drain(t, "signed", 3)[0].UserId, s.user)
	target.Publish(t, "sorter", "", 1, func(int) amqp.Publishing {
		return amqp.Publishing{Headers: amqp.Table{"flag": 1}, Body: testbed.Body(30, 0)}
	})
	target.DrainInOrder(t, "orders", 31)
}

func testCertificateUserIDs(t *testing.T, b *testbed.Broker) {
	s := newPasswordless(t, b)
	s.fillSigned("somebody")
	s.run("backup -c backup.yaml", 0)
	// The tags of a token do not count for the certificate's user of the same name.
	s.export("TOKEN", b.Issuer.Token(s.user, testbed.AllScopes+" rabbitmq.tag:impersonator", time.Hour))
	s.run("restore -c restore.yaml --dry-run", 1, fmt.Sprintf("which %q may not publish", s.user))

	// The broker refuses an impersonator nothing, and so never says who it is.
	impersonator := b.User(t, "impersonator").Name
	(&testbed.VHost{Broker: b, Name: "/"}).Grant(t, impersonator, testbed.FullAccess)
	s.present(b.Certs.For(t, impersonator))
	s.export("TOKEN", b.Issuer.Token("job", testbed.AllScopes, time.Hour))
	s.run("restore -c restore.yaml", 0)
	wantEqual(t, "user_id", s.enterTarget().Drain(t, "signed", 3)[0].UserId, "somebody")
}

// It changes the broker's settings for a while, so it runs alone.
func testSubjectsAndTokensOverAMQP(t *testing.T, b *testbed.Broker) {
	configure := func(loginFrom, mechanisms string) {
		_, err := b.Ctl(t.Context(), "eval", fmt.Sprintf(
			"application:set_env(rabbit, ssl_cert_login_from, %s), application:set_env(rabbit, auth_mechanisms, [%s]).", loginFrom, mechanisms))
		must(t, err)
	}
	bySubject, byToken := newPasswordless(t, b), newPasswordless(t, b)
	subject := "CN=" + bySubject.user + ",O=Test bed"
	b.API(t, http.MethodPut, testbed.Path("users", subject), map[string]string{"password_hash": "", "tags": "impersonator"}, nil)
	bySubject.source.Grant(t, subject, testbed.FullAccess)
	(&testbed.VHost{Broker: b, Name: "/"}).Grant(t, subject, testbed.FullAccess)
	bySubject.fillSigned(subject)
	byToken.fillSigned("job")

	configure("distinguished_name", "'EXTERNAL', 'PLAIN'")
	bySubject.run("backup -c backup.yaml", 0)
	// Both the subject and the common name are users here.
	bySubject.run("restore -c restore.yaml", 1, "cannot tell which user")
	b.API(t, http.MethodDelete, testbed.Path("users", bySubject.user), nil, nil)
	bySubject.run("restore -c restore.yaml", 0)
	byToken.export("URL", "amqps://:"+b.Issuer.Token("job", testbed.AllScopes, -time.Minute)+"@"+testbed.Addr(b.AMQPTLSPort))
	byToken.run("backup -c backup.yaml", 1, "the token expired at")
	byToken.export("URL", "amqps://:"+b.Issuer.Token("job", testbed.AllScopes, time.Hour)+"@"+testbed.Addr(b.AMQPTLSPort))
	byToken.run("backup -c backup.yaml", 0)
	byToken.run("restore -c restore.yaml", 0)
	configure("common_name", "'EXTERNAL'")

	wantEqual(t, "user_id", bySubject.enterTarget().Drain(t, "signed", 3)[0].UserId, subject)
	wantEqual(t, "user_id", byToken.enterTarget().Drain(t, "signed", 3)[0].UserId, "job")
}

// The request that would name the user gets no answer then. It too runs alone.
func testCertificateLoginDuringAnAlarm(t *testing.T, node *testbed.Node) {
	s := newPasswordless(t, node.Broker)
	s.fillSigned(s.user)
	s.export("URL", "amqps://"+testbed.Addr(node.AMQPTLSPort)+"/"+s.source.Name)
	must(t, node.SetMemoryAlarm(t.Context(), true))
	s.run("backup -c "+s.file(passwordlessBackup+"backup: {force_queues: [signed]}\n"), 0, "complete: 3 messages")
	must(t, node.SetMemoryAlarm(t.Context(), false))
}

func testCertificateUserIsRestored(t *testing.T, b *testbed.Broker) {
	s := newPasswordless(t, b)
	s.fillSigned(s.user)
	s.run("backup -c backup.yaml", 0)
	b.API(t, http.MethodDelete, testbed.Path("users", s.user), nil, nil)
	s.run("restore -c restore.yaml --dry-run", 1, "amqps://user@host")
	s.export("URL", "amqps://"+s.user+"@"+testbed.Addr(b.AMQPTLSPort))
	s.run("restore -c restore.yaml", 0)
	wantEqual(t, "user_id", s.enterTarget().Drain(t, "signed", 3)[0].UserId, s.user)
}

func testRefusedLogins(t *testing.T, b *testbed.Broker) {
	address, stranger := testbed.Addr(b.AMQPTLSPort), b.Certs.For(t, "stranger")
	s := newPasswordless(t, b)
	for want, change := range map[string][]string{
		"the broker takes no passwords":        {"URL=" + b.AMQPTLSURL("/")},
		`certificate logs in as "` + s.user:    {"URL=amqps://other@" + address},
		"a user named as in tls.client_cert":   {"CLIENT_CERT=" + stranger.ClientCert, "CLIENT_KEY=" + stranger.ClientKey},
		"management_token expired at 20":       {"TOKEN=" + b.Issuer.Token("job", testbed.AllScopes, -time.Minute)},
		"that management_token is still valid": {"TOKEN=" + b.Issuer.Token("job", "rabbitmq.read:*/*", time.Hour)},
		"the broker takes no login by certificate": {
			"URL=amqps://" + testbed.Addr(testbed.Source(t).AMQPTLSPort), "CA=" + testbed.Source(t).Certs.CA, "API=" + b.ManagementURL(),
			"CLIENT_CERT=" + testbed.Source(t).Certs.ClientCert, "CLIENT_KEY=" + testbed.Source(t).Certs.ClientKey,
		},
	} {
		changed := *s.shell
		changed.env = append(changed.env, change...)
		changed.run("backup -c backup.yaml", 1, want).wantOneError()
	}
	withPassword := strings.Replace(passwordlessBackup, "management_token: ${TOKEN}", "management_username: u\n  management_password: p", 1)
	s.run("backup -c "+s.file(withPassword), 1, "basic auth disabled", "set management_token").wantOneError()
}

func testMissingClientCertificate(t *testing.T, b *testbed.Broker) {
	s := newShell(t)
	s.useTLS("SOURCE", &testbed.VHost{Broker: b, Name: "/"})
	s.write("backup.yaml", backupYAML+serverTLS)
	s.run("backup -c backup.yaml", 1, "client_cert").wantOneError()
	s.run("definitions-export -c backup.yaml", 1, "client_cert").wantOneError()
	s.export("SOURCE_API", b.ManagementURL())
	s.run("backup -c backup.yaml", 1, "client_cert").wantOneError()
}

// These are the scopes that the guide to TLS and logins gives.
func testNarrowToken(t *testing.T, b *testbed.Broker) {
	s := newPasswordless(t, b)
	fill(t, s.source, testbed.Quorum, 5, "orders")
	s.export("TOKEN", b.Issuer.Token("job", "rabbitmq.tag:monitoring", time.Hour))
	s.run("backup -c backup.yaml", 1, "get a management_token whose scopes").wantOneError()
	s.export("TOKEN", b.Issuer.Token("job", fmt.Sprintf("rabbitmq.tag:monitoring rabbitmq.read:%s/*", s.source.Name), time.Hour))
	s.run("backup -c backup.yaml", 0, "complete: 5 messages")

	must(t, b.CreateVHost(t.Context(), s.target.Name))
	s.target.Grant(t, s.user, testbed.FullAccess)
	scopes := fmt.Sprintf("rabbitmq.tag:policymaker rabbitmq.configure:%[1]s/* rabbitmq.write:%[1]s/* rabbitmq.read:%[1]s/*", s.target.Name)
	s.export("TOKEN", b.Issuer.Token("job", scopes, time.Hour))
	s.run("restore -c restore.yaml", 0)
	s.target.DrainInOrder(t, "orders", 5)
}

// expiringAt has the broker see a valid token before request number n, and the job's own, expired one from then on.
func (s *passwordless) expiringAt(front *proxy.Management, n int) {
	valid := s.broker.Issuer.Token("job", testbed.AllScopes, time.Hour)
	s.export("API", front.URL())
	s.export("TOKEN", s.broker.Issuer.Token("job", testbed.AllScopes, -time.Minute))
	front.SetRule(func(i int, request *http.Request) proxy.Fault {
		if i < n {
			request.Header.Set("Authorization", "Bearer "+valid)
		}
		return proxy.Pass
	})
}

// A refusal that passed for a missing permission would leave things out, and blame the scopes.
func testTokenExpiresMidJob(t *testing.T, b *testbed.Broker) {
	const never, stride = 1 << 30, 4
	s, front := newPasswordless(t, b), proxy.NewManagement(t, b.ManagementPort)
	s.source.Declare(t, "orders", testbed.Quorum, amqp.Table{"x-delivery-limit": 1000})
	s.source.Fill(t, "orders", 5)
	s.expiringAt(front, never)
	s.run("backup -c backup.yaml", 0)
	for n := front.Requests() - 1; n > 0; n -= stride {
		s.expiringAt(front, n)
		p := s.start(fmt.Sprint("backup -c backup.yaml -b cut-", n))
		// It fails, or is partial if all had been read. The number of requests varies a little.
		if err := p.cmd.Wait(); front.Requests() > n && (err == nil || !strings.Contains(p.stderr.String(), "management_token expired at")) {
			t.Errorf("from request %d on the token was refused, and the backup ended with %v:\n%s", n, err, p.stderr.String())
		}
	}
	s.source.WaitDepth(t, "orders", 5)

	s.expiringAt(front, never)
	s.run("restore -c restore.yaml --dry-run", 0)
	s.expiringAt(front, front.Requests()+1)
	s.run("restore -c restore.yaml", 1, "management_token expired at")
	s.expiringAt(front, never)
	s.run("restore -c restore.yaml", 0)
	s.enterTarget().DrainInOrder(t, "orders", 5)
}

// The provider is run here to share the broker.
func testPasswordlessTerraform(t *testing.T, b *testbed.Broker) {
	for _, throughExecutor := range []bool{false, true} {
		s := newPasswordless(t, b)
		s.fillSigned(s.user)
		w := testbed.NewWorkspace(t, testbed.Terraform, fmt.Sprintf(`
			resource "rabbitmqbackup_backup" "it" {
				queues = { vhosts = [%[1]q] }
			}
			resource "rabbitmqbackup_restore" "it" {
				backup_id     = rabbitmqbackup_backup.it.id
				vhost_mapping = { %[1]q = %[2]q }
			}`, s.source.Name, s.target.Name))
		set := func(name, value string) { w.Env = append(w.Env, "RABBITMQBACKUP_"+name+"="+value) }
		token := b.Issuer.Token("job", testbed.AllScopes, time.Hour)
		for _, role := range []string{"SOURCE_", "TARGET_"} {
			set(role+"AMQP_URL", "amqps://"+testbed.Addr(b.AMQPTLSPort))
			set(role+"MANAGEMENT_URL", b.ManagementTLSURL())
			set(role+"MANAGEMENT_TOKEN", token+"\n")
			set(role+"TLS_CA_CERT", s.certs.CA)
			set(role+"TLS_CLIENT_CERT", s.certs.ClientCert)
			set(role+"TLS_CLIENT_KEY", s.certs.ClientKey)
		}
		set("STORAGE_BACKEND", "filesystem")
		set("STORAGE_PATH", s.path("backups"))
		if throughExecutor {
			set("EXECUTOR_PATH", testbed.Executor.Path(t))
		}
		wantNoText(t, w.MustRun(t, "apply", "-auto-approve")+w.MustRun(t, "state", "pull"), token)
		wantEqual(t, "user_id", s.enterTarget().Drain(t, "signed", 3)[0].UserId, s.user)
	}
}
