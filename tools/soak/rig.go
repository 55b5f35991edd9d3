package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// A link is one of the ways by which the executor reaches a server.
type link int

const (
	amqpLink link = iota
	streamLink
	storageLink
)

func (l link) String() string { return [...]string{"AMQP", "stream", "storage"}[l] }

var (
	administrator = testbed.User{Name: testbed.Username, Password: testbed.Password}
	// readOnlyUser may read every queue, and may neither declare nor publish.
	readOnlyUser = testbed.User{Name: "reader", Password: "pw-reader"}
)

// A rig is the servers that all cycles share. The executor reaches the first node and MinIO
// through proxies; the application and the checker connect directly.
type rig struct {
	cluster    *testbed.Cluster
	minio      *testbed.ObjectStore
	bucket     string
	gate       *writeGate
	links      []*proxy.Proxy
	management *proxy.Management
}

func (r *rig) start(ctx context.Context) (err error) {
	if r.cluster, err = testbed.StartCluster(ctx, 3, testbed.Options{}); err != nil {
		return err
	}
	if r.minio, err = testbed.StartMinIO(ctx); err != nil {
		return err
	}
	if r.bucket, err = s3bed.CreateBucket(ctx, r.minio, false); err != nil {
		return err
	}
	r.gate = newWriteGate(r.minio.Port)
	ports := []int{amqpLink: r.broker().AMQPPort, streamLink: r.broker().StreamPort, storageLink: testbed.PortOf(r.gate.Listener)}
	for _, port := range ports {
		p, err := proxy.Start(ctx, port)
		if err != nil {
			return err
		}
		r.links = append(r.links, p)
	}
	if r.management, err = proxy.StartManagement(ctx, r.broker().ManagementPort); err != nil {
		return err
	}
	login := map[string]string{"password": readOnlyUser.Password, "tags": "monitoring"}
	return r.broker().Call(ctx, http.MethodPut, testbed.Path("users", readOnlyUser.Name), login, nil)
}

func (r *rig) close() (err error) {
	for _, p := range r.links {
		p.Close()
	}
	if r.management != nil {
		r.management.Close()
	}
	if r.gate != nil {
		r.gate.Close()
	}
	if r.minio != nil {
		err = r.minio.Close()
	}
	if r.cluster != nil {
		err = errors.Join(err, r.cluster.Close())
	}
	return err
}

func (r *rig) broker() *testbed.Broker { return r.cluster.Nodes[0].Broker }

func (r *rig) createVHost(ctx context.Context, name string) error {
	if err := r.broker().CreateVHost(ctx, name); err != nil {
		return err
	}
	return r.broker().Call(ctx, http.MethodPut, testbed.Path("permissions", name, readOnlyUser.Name), testbed.Permissions{Read: ".*"}, nil)
}

// brokerSettings and storageSettings lead the executor through the proxies.
func (r *rig) brokerSettings(user testbed.User, vhost string) testbed.Settings {
	return testbed.Settings{
		"amqp_url":       testbed.URL("amqp", user.Name, user.Password, r.links[amqpLink].Port(), vhost),
		"stream_port":    r.links[streamLink].Port(),
		"management_url": r.management.URL(), "management_username": user.Name, "management_password": user.Password,
	}
}

func (r *rig) storageSettings(prefix string) testbed.Settings {
	settings := testbed.S3Settings(r.links[storageLink].Port(), r.bucket)
	settings["prefix"] = prefix
	return settings
}

func (r *rig) healLinks() {
	for _, p := range r.links {
		p.Heal()
	}
}

// A writeGate passes requests on to MinIO, and denies the writes while it is shut.
type writeGate struct {
	*httptest.Server
	shut atomic.Bool
}

func newWriteGate(port int) *writeGate {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testbed.Addr(port)})
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	gate := &writeGate{}
	gate.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if gate.shut.Load() && req.Method != http.MethodGet && req.Method != http.MethodHead {
			http.Error(w, "<Error><Code>AccessDenied</Code><Message>Writes are shut off.</Message></Error>", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, req)
	}))
	return gate
}
