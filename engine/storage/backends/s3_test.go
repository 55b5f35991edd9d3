package backends_test

import (
	"bytes"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/s3bed"
)

func wantNoUnfinishedUploads(t *testing.T, bucket string) {
	t.Helper()
	listed, err := s3bed.Client(testbed.MinIO(t)).ListMultipartUploads(t.Context(), &awss3.ListMultipartUploadsInput{
		Bucket: &bucket, Prefix: new("key"),
	})
	must(t, err)
	if len(listed.Uploads) > 0 {
		t.Errorf("%d uploads are unfinished", len(listed.Uploads))
	}
}

func TestComplianceModeTakesWritesAndExplainsRefusedDeletions(t *testing.T) {
	t.Parallel()
	store := open(t, s3Settings(testbed.MinIO(t).URL(), s3bed.LockedBucket(t)))
	for _, size := range []int{0, 10, partBytes + 1} {
		key, data := fmt.Sprint(size), storagetest.Bytes(1, size)
		storagetest.Create(t, store, key, data)
		storagetest.WantClass(t, storage.CreateBytes(t.Context(), store, key, nil), storage.ErrExists)

		object, err := store.Stat(t.Context(), key)
		must(t, err)
		var date string
		_, err = fmt.Sscanf(object.Lock, "retained until %s in COMPLIANCE mode", &date)
		must(t, err)
		if until, err := time.Parse(time.RFC3339, date); err != nil || time.Until(until).Round(time.Hour) != 24*time.Hour {
			t.Errorf("the lock is %q, want one of a day", object.Lock)
		}

		err = store.Delete(t.Context(), key)
		storagetest.WantClass(t, err, storage.ErrLocked)
		wantMessage(t, err, object.Lock)
		storagetest.WantContent(t, store, key, data)
	}
}

// newLockableBucket has Object Lock, but retains nothing by default.
func newLockableBucket(t *testing.T) config.Storage {
	t.Helper()
	name, err := s3bed.CreateBucket(t.Context(), testbed.MinIO(t), true)
	must(t, err)
	return s3Settings(testbed.MinIO(t).URL(), name)
}

func TestLegalHoldBlocksDeletionUntilLifted(t *testing.T) {
	t.Parallel()
	settings := newLockableBucket(t)
	store := open(t, settings)
	hold := func(status types.ObjectLockLegalHoldStatus) {
		_, err := s3bed.Client(testbed.MinIO(t)).PutObjectLegalHold(t.Context(), &awss3.PutObjectLegalHoldInput{
			Bucket: &settings.Bucket, Key: new("a/key"), LegalHold: &types.ObjectLockLegalHold{Status: status},
		})
		must(t, err)
	}
	storagetest.Create(t, store, "a/key", []byte("x"))
	hold(types.ObjectLockLegalHoldStatusOn)
	wantMessage(t, store.Delete(t.Context(), "a/key"), "locked", "legal hold")

	hold(types.ObjectLockLegalHoldStatusOff)
	must(t, store.Delete(t.Context(), "a/key"))
	_, err := store.Stat(t.Context(), "a/key")
	storagetest.WantClass(t, err, storage.ErrNotFound)
	storagetest.Create(t, store, "a/key", []byte("over the delete marker"))
}

func TestDeletionIsRefusedWhereLocksCannotBeSeen(t *testing.T) {
	t.Parallel()
	store := open(t, through(t, newLockableBucket(t), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.URL.Query().Has("retention") {
			refuse(w, r, http.StatusForbidden, "AccessDenied", "Access Denied")
			return
		}
		service.ServeHTTP(w, r)
	}))
	storagetest.Create(t, store, "key", []byte("x"))
	wantMessage(t, store.Delete(t.Context(), "key"), "access denied", "s3:GetObjectRetention")
	storagetest.WantContent(t, store, "key", []byte("x"))
}

func TestCreateNeverReplacesOnServicesWithoutConditions(t *testing.T) {
	t.Parallel()
	for _, rejects := range []bool{false, true} {
		store := open(t, through(t, newBucket(t, config.BackendS3), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if rejects && r.Header.Get("If-None-Match") != "" {
				refuse(w, r, http.StatusNotImplemented, "NotImplemented", "")
				return
			}
			r.Header.Del("If-None-Match")
			keys := aws.Credentials{AccessKeyID: testbed.S3AccessKey, SecretAccessKey: testbed.S3SecretKey}
			if err := v4.NewSigner().SignHTTP(r.Context(), keys, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", testbed.S3Region, time.Now()); err != nil {
				t.Error(err)
			}
			service.ServeHTTP(w, r)
		}))
		for _, key := range []string{"first", "second"} {
			storagetest.Create(t, store, key, []byte("kept"))
			storagetest.WantClass(t, storage.CreateBytes(t.Context(), store, key, []byte("lost")), storage.ErrExists)
			storagetest.WantContent(t, store, key, []byte("kept"))
		}
	}
}

func TestFolderMarkersAreNotObjects(t *testing.T) {
	t.Parallel()
	settings := newBucket(t, config.BackendS3)
	for _, key := range []string{"prod/", "prod/empty/", "prod/key"} {
		_, err := s3bed.Client(testbed.MinIO(t)).PutObject(t.Context(), &awss3.PutObjectInput{Bucket: &settings.Bucket, Key: &key, Body: bytes.NewReader(nil)})
		must(t, err)
	}
	settings.Prefix = "prod"
	if keys := storagetest.Keys(t, open(t, settings), ""); !slices.Equal(keys, []string{"key"}) {
		t.Errorf("got keys %q", keys)
	}
}

// MinIO has no archive classes, so a stand-in answers as S3 documents.
func TestS3ArchiveTiersAreNamed(t *testing.T) {
	t.Parallel()
	objects := map[string]struct{ class, listed, header, value string }{
		"deep":    {class: "DEEP_ARCHIVE"},
		"instant": {class: "GLACIER_IR"},
		"thawing": {"GLACIER", "<IsRestoreInProgress>true</IsRestoreInProgress>", "X-Amz-Restore", `ongoing-request="true"`},
		"thawed":  {"GLACIER", "<RestoreExpiryDate>2099-01-01T00:00:00Z</RestoreExpiryDate>", "X-Amz-Restore", `ongoing-request="false"`},
		"tiered":  {"INTELLIGENT_TIERING", "", "X-Amz-Archive-Status", "ARCHIVE_ACCESS"},
		"warm":    {class: "INTELLIGENT_TIERING"},
	}
	var listing strings.Builder
	for key, object := range objects {
		fmt.Fprintf(&listing, "<Contents><Key>%s</Key><LastModified>2020-01-01T00:00:00Z</LastModified>"+
			"<StorageClass>%s</StorageClass><RestoreStatus>%s</RestoreStatus></Contents>", key, object.class, object.listed)
	}
	store := open(t, s3Settings(serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch object, found := objects[path.Base(r.URL.Path)]; {
		case !found:
			_, _ = fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", listing.String())
		case r.Method == http.MethodGet:
			refuse(w, r, http.StatusForbidden, "InvalidObjectState", "")
		default:
			w.Header().Set("X-Amz-Storage-Class", object.class)
			w.Header().Set(object.header, object.value)
		}
	}), "bucket"))

	wantArchived(t, store, map[string]bool{"deep": true, "instant": false, "thawing": true, "thawed": false, "tiered": true, "warm": false})
	_, err := store.Open(t.Context(), "deep")
	storagetest.WantClass(t, err, storage.ErrArchived)
	wantMessage(t, err, "restore-object")
}

func TestBucketsRegionIsFoundOrNamed(t *testing.T) {
	t.Parallel()
	settings := s3Settings(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			refuse(w, r, http.StatusMovedPermanently, "PermanentRedirect", "")
		}
	}), "bucket")
	_, err := open(t, settings).Stat(t.Context(), "key")
	wantMessage(t, err, `is in region "eu-west-1"`)

	settings.Region = ""
	_, err = open(t, settings).Stat(t.Context(), "key")
	must(t, err)
}

// A service that knows only the first version of the call pages by markers.
func TestAListingThatCannotBeContinuedIsAnError(t *testing.T) {
	t.Parallel()
	endpoint := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`<ListBucketResult><IsTruncated>true</IsTruncated><NextMarker>old/</NextMarker>
			<CommonPrefixes><Prefix>old/</Prefix></CommonPrefixes></ListBucketResult>`))
	})
	_, err := open(t, s3Settings(endpoint, "bucket")).Folders(t.Context(), "")
	wantMessage(t, err, "is incomplete", "ListObjectsV2")
}
