package testbed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// The credentials of MinIO and of Azurite. AzureKey is base64, as Azure's keys are.
const (
	S3AccessKey  = "testbed"
	S3SecretKey  = "sk-52d0f4-testbed"
	S3Region     = "us-east-1"
	AzureAccount = "testbed"
	AzureKey     = "YXp1cmUta2V5LW9mLXRoZS10ZXN0LWJlZC0wMDAwMDA="
)

// An ObjectStore is a running MinIO or Azurite.
type ObjectStore struct {
	Port int

	dir    string
	ports  portClaims
	server *process
}

// URL returns the server's base URL. Azurite's service URL is this, a slash, and [AzureAccount].
func (s *ObjectStore) URL() string { return "http://" + Addr(s.Port) }

// Close kills the server and removes its data.
func (s *ObjectStore) Close() error {
	s.server.kill()
	s.ports.release()
	return os.RemoveAll(s.dir)
}

// StartMinIO starts an S3 server that has no buckets. The caller must close it.
func StartMinIO(ctx context.Context) (*ObjectStore, error) {
	env := []string{
		"MINIO_ROOT_USER=" + S3AccessKey, "MINIO_ROOT_PASSWORD=" + S3SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on",
	}
	s, err := startObjectStore(ctx, minio, env, func(s *ObjectStore) []string {
		return []string{"server", "--address", Addr(s.Port), filepath.Join(s.dir, "data")}
	})
	if err != nil {
		return nil, err
	}
	// MinIO listens before it can store anything.
	if err := s.server.await(ctx, s.minioHealthy); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *ObjectStore) minioHealthy(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+"/minio/health/cluster", http.NoBody)
	if err == nil {
		_, err = send(req)
	}
	return err
}

func startAzurite(ctx context.Context) (*ObjectStore, error) {
	env := []string{"AZURITE_ACCOUNTS=" + AzureAccount + ":" + AzureKey}
	return startObjectStore(ctx, azurite, env, func(s *ObjectStore) []string {
		return []string{
			"--blobHost", Host, "--blobPort", strconv.Itoa(s.Port), "--location", s.dir,
			"--disableTelemetry", "--skipApiVersionCheck", "--silent",
		}
	})
}

func startObjectStore(ctx context.Context, program Program, env []string, args func(*ObjectStore) []string) (*ObjectStore, error) {
	path, err := program.Find(ctx)
	if err != nil {
		return nil, err
	}
	s := &ObjectStore{}
	if s.dir, err = os.MkdirTemp("", "testbed-"+program.Package+"-"); err != nil {
		return nil, err
	}
	if err = s.ports.claim(ctx, &s.Port); err == nil {
		s.server, err = startProcess(s.dir, serverEnv(s.dir, path, env...), path, args(s)...)
	}
	if err == nil {
		err = s.server.await(ctx, func(ctx context.Context) error { return accepts(ctx, s.Port) })
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", program, err), s.Close())
	}
	return s, nil
}

// MinIO returns the S3 server that the tests of this process share. [Main] stops it.
func MinIO(tb testing.TB) *ObjectStore {
	tb.Helper()
	return sharedMinIO.must(tb)
}

// Azurite returns the Azure Blob server that the tests of this process share. [Main] stops it.
func Azurite(tb testing.TB) *ObjectStore {
	tb.Helper()
	return sharedAzurite.must(tb)
}
