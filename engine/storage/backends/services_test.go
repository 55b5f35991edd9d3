package backends_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/azure"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
	"terraform-provider-rabbitmqbackup/engine/storage/gcs"
	"terraform-provider-rabbitmqbackup/engine/storage/s3"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/azurebed"
	"terraform-provider-rabbitmqbackup/tools/testbed/gcsbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

// partBytes is the smallest part that S3 takes.
const partBytes = 5 << 20

func TestMain(m *testing.M) {
	if err := hideCloudAccounts(); err != nil {
		log.Fatal(err)
	}
	testbed.Main(m)
}

// hideCloudAccounts keeps the SDKs from the developer's own accounts.
func hideCloudAccounts() error {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if vendor, _, _ := strings.Cut(name, "_"); vendor == "AWS" || vendor == "AZURE" || vendor == "GOOGLE" || vendor == "STORAGE" {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

func s3Settings(endpoint, bucket string) config.Storage {
	return config.Storage{
		Backend: config.BackendS3, Endpoint: endpoint, Bucket: bucket, PathStyle: true, Region: testbed.S3Region,
		AccessKey: testbed.S3AccessKey, SecretKey: testbed.S3SecretKey,
	}
}

func gcsSettings(endpoint, bucket string) config.Storage {
	return config.Storage{Backend: config.BackendGCS, Endpoint: endpoint, Bucket: bucket}
}

func azureSettings(endpoint, container string) config.Storage {
	return config.Storage{
		Backend: config.BackendAzure, Endpoint: endpoint, ContainerName: container,
		AccountName: testbed.AzureAccount, AccountKey: testbed.AzureKey,
	}
}

// newBucket returns the settings of an empty bucket on the backend's emulator.
func newBucket(t *testing.T, backend string) config.Storage {
	t.Helper()
	switch backend {
	case config.BackendS3:
		return s3Settings(testbed.MinIO(t).URL(), s3bed.Bucket(t))
	case config.BackendGCS:
		server := gcsbed.New(t)
		return gcsSettings(server.URL(), server.Bucket)
	default:
		return azureSettings(testbed.Azurite(t).URL(), azurebed.Container(t))
	}
}

func eachCloud(t *testing.T, test func(t *testing.T, backend string)) {
	t.Helper()
	t.Parallel()
	for _, backend := range []string{config.BackendS3, config.BackendGCS, config.BackendAzure} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			test(t, backend)
		})
	}
}

// quick returns options with short pauses and small parts, that reach loopback alone.
func quick() cloud.Options {
	return cloud.Options{Backoff: time.Millisecond, PartBytes: partBytes, Transport: &http.Transport{
		ExpectContinueTimeout: time.Second,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if !strings.HasPrefix(address, testbed.Host+":") {
				return nil, fmt.Errorf("%s is not a server of this test", address)
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
}

func open(t *testing.T, settings config.Storage) storage.Store {
	t.Helper()
	return openWith(t, settings, quick())
}

func openWith(t *testing.T, settings config.Storage, opts cloud.Options) (store storage.Store) {
	t.Helper()
	must(t, settings.Validate())
	var err error
	switch settings.Backend {
	case config.BackendS3:
		store, err = s3.New(t.Context(), settings, opts)
	case config.BackendGCS:
		store, err = gcs.New(t.Context(), settings, opts)
	default:
		store, err = azure.New(settings, opts)
	}
	must(t, err)
	return store
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// wantNoSecret looks for the word that the tests put in every secret.
func wantNoSecret(t *testing.T, err error) {
	t.Helper()
	if strings.Contains(fmt.Sprint(err), "hush") {
		t.Errorf("error %q shows a secret", err)
	}
}
