package restore_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func (s *scene) importDefinitions(text string) error {
	_, err := engine.ImportDefinitions(s.t.Context(), engine.ImportRequest{Job: s.job, File: []byte(text)}, s.observer)
	return err
}

func (s *scene) checkOneCluster() error {
	endpoint, err := amqp091.NewClient(*s.job.Target)
	must(s.t, err)
	defer endpoint.Close()
	return endpoint.CheckOneCluster(s.t.Context())
}

func TestURLsOfTwoClustersAreRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	logins := map[string]func(*scene){
		"open vhost":    func(*scene) {},
		"no open vhost": func(s *scene) { s.connectAs(s.target.Broker.User(s.t)) },
		"no user yet":   func(s *scene) { s.connectAs(testbed.User{Name: testbed.UniqueName("later"), Password: "later"}) },
	}
	for name, logIn := range logins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, other := newScene(t), testbed.Source(t)
			logIn(s)
			must(t, s.checkOneCluster())
			other.ExpectVHost(t, s.target.Name)
			s.job.Target.ManagementURL = other.ManagementURL()
			s.save(stored{name: "q", count: 1})

			want(t, "status", s.fail("point both at").Status, restorereport.Refused)
			wantWords(t, textOf(t, s.plan()), "point both at")
			if err := s.importDefinitions(fmt.Sprintf(`{"vhosts": [{"name": %q}]}`, s.target.Name)); !errors.Is(err, amqp091.ErrTwoClusters) {
				t.Errorf("the import ended with %v, want it refused", err)
			}
			if other.Call(t.Context(), http.MethodGet, testbed.Path("vhosts", s.target.Name), nil, nil) == nil {
				t.Error("the vhost was created on the other cluster")
			}
		})
	}
}

func TestTwoClustersOfOneNameAreToldApart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var overview json.RawMessage
	s.target.Broker.API(t, http.MethodGet, "/overview?disable_stats=true", nil, &overview)
	other, err := url.Parse(testbed.Source(t).ManagementURL())
	must(t, err)
	routes := http.NewServeMux()
	routes.Handle("/", httputil.NewSingleHostReverseProxy(other))
	routes.HandleFunc("/api/overview", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(overview) })
	namesake := httptest.NewServer(routes)
	defer namesake.Close()
	s.job.Target.ManagementURL = namesake.URL
	s.save(stored{name: "q", count: 1})
	s.fail("does not know of a connection", "point both at")
}

func TestOneBrokerIsOneClusterBehindAProxy(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := sceneOn(t, b.VHost(t))
		s.throughProxy()
		must(t, s.checkOneCluster())
		user := s.target.User(t, everything, "management")
		s.manageAs(user)
		must(t, s.checkOneCluster())
		s.connectAs(user)
		must(t, s.checkOneCluster())
		endpoint, err := amqp091.NewClient(*s.job.Target)
		must(t, err)
		defer endpoint.Close()
		_, err = endpoint.Management.ConnectionsOf(t.Context(), user.Name)
		must(t, err)
	})
}

var everything = testbed.Permissions{Configure: ".*", Write: ".*", Read: ".*"}

func (s *scene) manageAs(user testbed.User) {
	s.job.Target.ManagementUsername, s.job.Target.ManagementPassword = user.Name, config.Secret(user.Password)
}

func testURLsOfTwoNodes(t *testing.T, cluster *testbed.Cluster) {
	s := sceneOn(t, cluster.Nodes[0].VHost(t))
	s.job.Target.ManagementURL = cluster.Nodes[1].ManagementURL()
	must(t, s.checkOneCluster())
	s.connectAs(s.target.Broker.User(t))
	must(t, s.checkOneCluster())
	// This login may list neither the nodes nor another user's connections.
	s.manageAs(s.target.User(t, everything, "management"))
	must(t, s.checkOneCluster())

	stranger := newScene(t)
	stranger.job.Target.ManagementURL = cluster.Nodes[1].ManagementURL()
	if err := stranger.checkOneCluster(); !errors.Is(err, amqp091.ErrTwoClusters) {
		t.Errorf("got %v for a broker outside the cluster, want it refused", err)
	}
}
