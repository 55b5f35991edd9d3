package backends_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/azurebed"
)

// refuse answers as each of the three services words an error.
func refuse(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("X-Ms-Error-Code", code)
	w.WriteHeader(status)
	if strings.Contains(r.URL.Path, "/storage/v1/") {
		_, _ = fmt.Fprintf(w, `{"error":{"code":%d,"message":%q,"errors":[{"reason":%q}]}}`, status, message, code)
	} else {
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	}
}

func TestMissingBucketIsNotAMissingObject(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings := newBucket(t, backend)
		if backend == config.BackendAzure {
			settings.ContainerName = "absent"
		} else {
			settings.Bucket = "absent"
		}
		storagetest.WantClassEverywhere(t, open(t, settings), "key", storage.ErrNoBucket)
	})
}

func TestWrongKeysAreDenied(t *testing.T) {
	t.Parallel()
	minio, azurite := newBucket(t, config.BackendS3), newBucket(t, config.BackendAzure)
	minio.SecretKey, azurite.AccountKey = "wrong", "d3Jvbmc="
	for _, settings := range []config.Storage{minio, azurite} {
		storagetest.WantClassEverywhere(t, open(t, settings), "key", storage.ErrDenied)
	}
}

// The emulators cannot give these answers, so a stand-in does.
func TestRefusalsKeepTheirClass(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		settings func(endpoint, bucket string) config.Storage
		status   int
		code     string
		want     error
	}{
		{s3Settings, http.StatusServiceUnavailable, "SlowDown", storage.ErrThrottled},
		{s3Settings, http.StatusBadRequest, "ExpiredToken", storage.ErrDenied},
		{s3Settings, http.StatusForbidden, "AccessDenied", storage.ErrDenied},
		{gcsSettings, http.StatusTooManyRequests, "rateLimitExceeded", storage.ErrThrottled},
		{gcsSettings, http.StatusForbidden, "forbidden", storage.ErrDenied},
		{gcsSettings, http.StatusUnauthorized, "authError", storage.ErrDenied},
		{azureSettings, http.StatusServiceUnavailable, "ServerBusy", storage.ErrThrottled},
	} {
		t.Run(tc.code, func(t *testing.T) {
			t.Parallel()
			endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) { refuse(w, r, tc.status, tc.code, "no") })
			storagetest.WantClassEverywhere(t, open(t, tc.settings(endpoint, "bucket")), "key", tc.want)
		})
	}
}

func TestRetentionIsExplainedOnGCSAndAzure(t *testing.T) {
	t.Parallel()
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet:
			_, _ = fmt.Fprint(w, `{"retentionExpirationTime":"2099-01-01T00:00:00Z","temporaryHold":true}`)
		case http.MethodHead:
			w.Header().Set("X-Ms-Immutability-Policy-Until-Date", "Thu, 01 Jan 2099 00:00:00 GMT")
			w.Header().Set("X-Ms-Legal-Hold", "true")
		default:
			if strings.Contains(r.URL.Path, "/bucket/") {
				refuse(w, r, http.StatusForbidden, "retentionPolicyNotMet", "")
			} else {
				refuse(w, r, http.StatusConflict, "BlobImmutableDueToPolicy", "")
			}
		}
	})
	for _, settings := range []config.Storage{gcsSettings(endpoint, "bucket"), azureSettings(endpoint, "container")} {
		store := open(t, settings)
		object, err := store.Stat(t.Context(), "key")
		if want := "retained until 2099-01-01T00:00:00Z and under a legal hold"; object.Lock != want || err != nil {
			t.Errorf("%s: got lock %q, %v; want %q", store, object.Lock, err, want)
		}
		storagetest.WantClass(t, store.Delete(t.Context(), "key"), storage.ErrLocked)
	}
}

func TestAzureArchiveTierIsNamed(t *testing.T) {
	t.Parallel()
	settings := newBucket(t, config.BackendAzure)
	store := open(t, settings)
	storagetest.Create(t, store, "cold", []byte("x"))
	storagetest.Create(t, store, "hot", []byte("x"))
	client := azurebed.Client(t).ServiceClient().NewContainerClient(settings.ContainerName).NewBlobClient("cold")
	_, err := client.SetTier(t.Context(), blob.AccessTierArchive, nil)
	must(t, err)

	wantArchived(t, store, map[string]bool{"cold": true, "hot": false})
	_, err = store.Open(t.Context(), "cold")
	storagetest.WantClass(t, err, storage.ErrArchived)
	wantMessage(t, err, "Rehydrate")
}

func wantArchived(t *testing.T, store storage.Store, want map[string]bool) {
	t.Helper()
	listed := 0
	for object, err := range store.List(t.Context(), "") {
		must(t, err)
		listed++
		looked, err := store.Stat(t.Context(), object.Key)
		must(t, err)
		if object.Archived != want[object.Key] || looked.Archived != want[object.Key] {
			t.Errorf("%q is archived by List: %v, by Stat: %v", object.Key, object.Archived, looked.Archived)
		}
	}
	if listed != len(want) {
		t.Errorf("listed %d objects, want %d", listed, len(want))
	}
}

func TestUnreachableServiceIsNamedWithoutTheSignature(t *testing.T) {
	t.Parallel()
	address := testbed.Addr(testbed.FreePort(t))
	signed := azureSettings("http://"+address, "container")
	signed.AccountKey, signed.SASToken = "", "?sv=2022-11-02&sig=hush"
	for _, settings := range []config.Storage{s3Settings("http://"+address, "bucket"), gcsSettings("http://"+address, "bucket"), signed} {
		_, err := open(t, settings).Stat(t.Context(), "key")
		wantMessage(t, err, address, "3 attempts")
		wantNoSecret(t, err)
	}
}

func TestUnknownCertificateIsRefused(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	for _, settings := range []config.Storage{s3Settings(server.URL, "bucket"), azureSettings(server.URL, "container")} {
		_, err := open(t, settings).Stat(t.Context(), "key")
		wantMessage(t, err, "certificate")
	}
}

func TestServersTextCannotControlTheTerminal(t *testing.T) {
	t.Parallel()
	endpoint := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, `{"error":{"code":403,"message":"a\u001b[2J\nb%s"}}`, strings.Repeat("c", 10_000))
	})
	_, err := open(t, gcsSettings(endpoint, "bucket")).Stat(t.Context(), "key")
	wantMessage(t, err, "a [2J bc")
	if len(fmt.Sprint(err)) > 1000 {
		t.Errorf("the error has %d bytes", len(fmt.Sprint(err)))
	}
}
