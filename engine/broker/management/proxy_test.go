package management_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func clientAt(t *testing.T, url string, user testbed.User) *management.Client {
	t.Helper()
	client := management.New(config.Broker{ManagementURL: url, ManagementUsername: user.Name, ManagementPassword: config.Secret(user.Password)}, nil)
	t.Cleanup(client.Close)
	return client
}

var administrator = testbed.User{Name: testbed.Username, Password: testbed.Password}

func firstRequests(count int, fault proxy.Fault) proxy.Rule {
	return func(n int, _ *http.Request) proxy.Fault {
		if n < count {
			return fault
		}
		return proxy.Pass
	}
}

func TestTransientFaultsAreRetried(t *testing.T) {
	t.Parallel()
	front := proxy.NewManagement(t, testbed.Source(t).ManagementPort)
	client := clientAt(t, front.URL(), administrator)
	for _, fault := range []proxy.Fault{proxy.TooManyRequests, proxy.BadGateway, proxy.Truncated} {
		front.SetRule(firstRequests(2, fault))
		if me, err := client.Whoami(t.Context()); err != nil || me.Name != testbed.Username || front.Requests() != 3 {
			t.Errorf("after %s twice: %+v, %v in %d requests, want the user in 3", fault, me, err, front.Requests())
		}
	}
}

func TestOnlyTheBrokerSaysNotFound(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		front := proxy.NewManagement(t, b.ManagementPort)
		client := clientAt(t, front.URL(), administrator)
		path := management.Path("queues", "/", testbed.UniqueName("absent"))
		if err := client.Get(t.Context(), path, new(any)); !management.IsNotFound(err) {
			t.Errorf("an absent queue: %v, want not found", err)
		}
		front.SetRule(firstRequests(1, proxy.ProxyNotFound))
		if err := client.Get(t.Context(), path, new(any)); err == nil || management.IsNotFound(err) {
			t.Errorf("a proxy's 404: %v, want another error", err)
		}
	})
}

func TestProxyThatAltersSlashesIsNamed(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.NamedVHost(t, testbed.UniqueName("a/b"))
		user := v.User(t, testbed.Permissions{}, "management")
		front := proxy.NewManagement(t, b.ManagementPort)
		list := func(client *management.Client) error {
			return client.Get(t.Context(), management.Path("exchanges", v.Name), new(any))
		}
		for _, slashes := range []proxy.Slashes{proxy.RejectSlashes, proxy.DecodeSlashes} {
			front.SetSlashes(slashes)
			if err := list(clientAt(t, front.URL(), user)); !errors.Is(err, management.ErrSlashesAltered) {
				t.Errorf("mode %d: %v, want the proxy named", slashes, err)
			}
		}

		front.SetSlashes(proxy.KeepSlashes)
		front.SetRule(nil)
		client := clientAt(t, front.URL(), user)
		if err := errors.Join(list(client), list(client)); err != nil || front.Requests() != 3 {
			t.Errorf("a sound proxy: %v in %d requests, want one check and two listings", err, front.Requests())
		}
		for _, fault := range proxy.Faults() {
			front.SetRule(firstRequests(1, fault))
			if err := list(clientAt(t, front.URL(), user)); err != nil {
				t.Errorf("the check met %s once: %v", fault, err)
			}
		}
		front.SetRule(func(_ int, request *http.Request) proxy.Fault {
			if strings.HasPrefix(request.URL.Path, "/api/health/") {
				return proxy.ProxyNotFound
			}
			return proxy.Pass
		})
		if err := list(clientAt(t, front.URL(), user)); err != nil {
			t.Errorf("a proxy that hides health checks: %v", err)
		}
	})
}
