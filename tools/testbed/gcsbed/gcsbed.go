// Package gcsbed runs fake-gcs-server inside the test process. It stands apart so that only the
// tests that need the Google SDK link it.
package gcsbed

import (
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A Server speaks plain HTTP on loopback, asks for no credentials, and keeps objects in memory.
type Server struct {
	*fakestorage.Server

	// Bucket names the server's one bucket, which starts empty.
	Bucket string
}

// New starts a server that lasts as long as the test.
func New(tb testing.TB) *Server {
	tb.Helper()
	port := testbed.FreePort(tb)
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{
		Scheme: "http", Host: testbed.Host, Port: uint16(port), PublicHost: testbed.Addr(port),
	})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.Stop)
	bucket := testbed.UniqueName("bucket")
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucket})
	return &Server{Server: server, Bucket: bucket}
}
