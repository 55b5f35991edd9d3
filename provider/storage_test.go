package provider_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// useS3 points the site at a bucket behind an endpoint.
func (s *site) useS3(endpoint, bucket string) {
	for name, value := range map[string]string{
		"BACKEND": "s3", "PATH": "", "ENDPOINT": endpoint, "BUCKET": bucket, "REGION": testbed.S3Region,
		"PATH_STYLE": "true", "ACCESS_KEY": testbed.S3AccessKey, "SECRET_KEY": testbed.S3SecretKey,
	} {
		s.set("STORAGE_"+name, value)
	}
}

// readOnlyS3 serves the test bed's buckets as to a role that may not write.
func readOnlyS3(t *testing.T) string {
	t.Helper()
	minio := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testbed.Addr(testbed.MinIO(t).Port)})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			minio.ServeHTTP(w, r)
			return
		}
		http.Error(w, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>", http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestRestoreFromReadOnlyStorage(t *testing.T) {
	t.Parallel()
	s, bucket, rollbacks := newSite(t, terraform), s3bed.Bucket(t), t.TempDir()
	s.fill("orders", testbed.Classic, 5)
	s.useS3(testbed.MinIO(t).URL(), bucket)
	s.takeBackup()
	s.useS3(readOnlyS3(t), bucket)

	s.configure(restoreBlock(namedFirst))
	s.apply().fails("Restore failed", "Set rollback_path")
	s.configure(restoreBlock(namedFirst, fmt.Sprintf("rollback_path = %q", rollbacks)))
	s.apply().plans("create " + theRestore)
	s.target.DrainInOrder(t, "orders", 5)
	if saved, _ := filepath.Glob(filepath.Join(rollbacks, "rollback-before-import-*")); len(saved) != 1 {
		t.Errorf("the snapshots are %q, want one", saved)
	}

	replaced := s.apply("-replace=" + theRestore).succeeds()
	if replaced.has("warning", []string{"checkpoint"}) {
		t.Errorf("the checkpoint was not forgotten:\n%v", replaced)
	}
	s.target.DrainInOrder(t, "orders", 5)
}
