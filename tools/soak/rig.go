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

// A rig is the servers that all cycles share. The executor reaches the first node and MinIO
// through proxies; the application and the checker connect directly.
type rig struct {
	dir     string
	cluster *testbed.Cluster
	minio   *testbed.ObjectStore
	bucket  string
	gate    *writeGate
	links   []*proxy.Proxy
	struck  map[string]int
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
	return nil
}

func (r *rig) close() (err error) {
	for _, p := range r.links {
		p.Close()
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

// brokerSettings and storageSettings lead the executor through the proxies.
func (r *rig) brokerSettings() testbed.Settings {
	proxied := *r.broker()
	proxied.AMQPPort, proxied.StreamPort = r.links[amqpLink].Port(), r.links[streamLink].Port()
	return proxied.Settings()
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
