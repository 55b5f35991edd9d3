package backup_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const ownNames = `^rabbitmq-backup\.`

var readOnly = testbed.Permissions{Configure: "^$", Write: "^$", Read: ".*"}

// withSecondVhost fills a queue "fine", and a queue "troubled" in another vhost that is selected too.
func withSecondVhost(t *testing.T, b *testbed.Broker) (*fixture, *testbed.VHost) {
	t.Helper()
	f, other := newFixture(t, b), b.VHost(t)
	for name, v := range map[string]*testbed.VHost{"fine": f.VHost, "troubled": other} {
		v.Declare(t, name, testbed.Classic, nil)
		v.Fill(t, name, 3)
	}
	f.job.Source.Queues.Vhosts = []string{other.Name, f.Name}
	return f, other
}

func TestAQueueThatMayNotBeReadLeavesTheOthersCaptured(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for _, name := range []string{"open", "secret"} {
			f.Declare(t, name, queueType, nil)
			f.Fill(t, name, 5)
		}
		f.loginAs(f.User(t, testbed.Permissions{Configure: ownNames, Write: ".*", Read: ownNames + "|^open$"}, "management"))
		m := f.backUp(t)
		f.wantCaptured(t, m, "open", 5)
		wantUnread(t, m, "secret", "read permission")
	})
}

func TestAUserOfOneVhostBacksUpItsMessagesAndTopology(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Exchange(t, "events", "topic")
		f.Bind(t, "q", "events", "order.#")
		f.Fill(t, "q", 200)
		f.loginAs(f.User(t, testbed.FullAccess, "management"))
		f.job.Source.Queues, f.job.Backup.IncludeDefinitions = config.Selection{}, true

		m := f.backUp(t)

		f.wantCaptured(t, m, "q", 200)
		definitions, err := f.open(t, m.BackupID).Definitions(t.Context())
		must(t, err)
		wantWords(t, string(definitions), `"events"`, `"order.#"`)
	})
}

func TestAVhostThatTheUserSeesButCannotEnterIsNamed(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f, closed := withSecondVhost(t, b)
		loginWith := func(tag string) {
			user := f.User(t, testbed.FullAccess, tag)
			f.loginAs(user)
			// A URL without a vhost means "/", which is closed to this user too.
			f.job.Source.AMQPURL = config.Secret(testbed.URL("amqp", user.Name, user.Password, b.AMQPPort, "/"))
		}

		closed.Declare(t, "events", testbed.Stream, nil)
		loginWith("administrator")
		m := f.backUp(t)
		wantUnread(t, m, "troubled", "no permissions on the vhost", closed.Name+"/*")
		f.wantCaptured(t, m, "fine", 3)
		if lines := m.Shortfalls(); len(lines) != 1 || !strings.HasPrefix(lines[0], `"events", "troubled" in vhost`) {
			t.Errorf("the shortfalls are %q, want one for both queues", lines)
		}

		// This user is not even shown the vhost's queues.
		loginWith("monitoring")
		_, err := f.try(t.Context())
		wantWords(t, fmt.Sprint(err), closed.Name, "permissions")
		f.job.Source.Queues.Vhosts = nil
		m = f.backUp(t)
		if m.Status != manifest.Partial {
			t.Errorf("the backup is %s without vhost %s", m.Status, closed.Name)
		}
		wantWords(t, fmt.Sprint(m.UnreadVhosts), closed.Name, "set_permissions")
		f.wantCaptured(t, m, "fine", 3)
	})
}

func TestAUserOfNoVhostGetsNoEmptyBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	user := f.Broker.User(t, "management")
	f.loginAs(user)
	f.job.Source.AMQPURL = config.Secret(testbed.URL("amqp", user.Name, user.Password, f.Broker.AMQPPort, "/"))
	f.job.Source.Queues.Vhosts = nil
	_, err := f.try(t.Context())
	wantWords(t, fmt.Sprint(err), "no vhost")
}

func TestAVhostThatTakesNoConnectionsLeavesTheOthersCaptured(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f, full := withSecondVhost(t, b)
		b.API(t, http.MethodPut, testbed.Path("vhost-limits", full.Name, "max-connections"), map[string]any{"value": 0}, nil)
		f.outageTimeout = time.Second

		refused, m := f.plan(t).Refused(), f.backUp(t)

		wantUnread(t, m, "troubled", "connection limit")
		f.wantCaptured(t, m, "fine", 3)
		if len(refused) != 1 || refused[0].Reason != entryOf(t, m, "troubled").Reason {
			t.Errorf("the plan refuses %+v", refused)
		}
	})
}

func TestAWrongLoginFailsAtOnceAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	const wrong = "not-the-password"
	for name, c := range map[string]struct {
		spoil func(*fixture)
		words string
	}{
		"amqp password": {func(f *fixture) {
			f.job.Source.AMQPURL = config.Secret(f.URLFor(testbed.User{Name: testbed.Username, Password: wrong}))
		}, "amqp_url"},
		"management API of another broker": {func(f *fixture) { f.job.Source.ManagementURL = testbed.Target(t).ManagementURL() }, "point both at"},
		"management password":              {func(f *fixture) { f.job.Source.ManagementPassword = wrong }, "management_password"},
		"amqp port":                        {func(f *fixture) { f.job.Source.AMQPURL = config.Secret(f.URLVia(testbed.FreePort(t))) }, "broker is running"},
		"port of another protocol": {func(f *fixture) {
			f.job.Source.AMQPURL = config.Secret(f.URLVia(f.Broker.AMQPTLSPort))
		}, "tls.enabled"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, testbed.Source(t))
			c.spoil(f)
			_, err := f.try(t.Context())
			text := fmt.Sprint(err)
			wantWords(t, text, c.words)
			if strings.Contains(text, wrong) || strings.Contains(text, testbed.Password) {
				t.Errorf("the error shows a password: %s", text)
			}
		})
	}
}
