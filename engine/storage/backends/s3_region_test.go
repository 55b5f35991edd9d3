package backends_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestARoleIsAssumedWithNoRegionSet(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/backup"
	tokenService := serve(t, func(w http.ResponseWriter, r *http.Request) {
		// With an endpoint given, only a signature shows that the client has a region.
		if signature := r.Header.Get("Authorization"); signature != "" && !strings.Contains(signature, "/us-east-1/sts/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>
			<SessionToken></SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), testbed.S3AccessKey, testbed.S3SecretKey)
	})
	bucket := newBucket(t, config.BackendS3)
	bucket.Region, bucket.AccessKey, bucket.SecretKey = "", "", ""
	for name, env := range map[string]environment{
		"web identity": {"AWS_ROLE_ARN": role, "AWS_WEB_IDENTITY_TOKEN_FILE": writeFile(t, "token")},
		"a profile's role": {"AWS_PROFILE": "backup", "AWS_CONFIG_FILE": writeFile(t,
			"[profile backup]\nrole_arn = "+role+"\nsource_profile = user\n[profile user]\naws_access_key_id = x\naws_secret_access_key = x\n")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("AWS_ENDPOINT_URL_STS", tokenService)
			env.set(t)
			wantUsable(t, bucket)
		})
	}
}

func TestABucketInAnOptInRegionIsFoundOrNamed(t *testing.T) {
	t.Parallel()
	for _, hasHeader := range []bool{true, false} {
		settings := s3Settings(serve(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization"), "/af-south-1/") {
				return
			}
			message := "The af-south-1 location constraint is incompatible for the region specific endpoint this request was sent to."
			if hasHeader {
				w.Header().Set("X-Amz-Bucket-Region", "af-south-1")
				message = ""
			}
			refuse(w, r, http.StatusBadRequest, "IllegalLocationConstraintException", message)
		}), "bucket")
		_, err := open(t, settings).Stat(t.Context(), "key")
		wantMessage(t, err, `is in region "af-south-1"`)

		// Each store is new, so each kind of request is the first to meet the refusal.
		settings.Region = ""
		_, err = open(t, settings).Stat(t.Context(), "key")
		must(t, err)
		_, err = open(t, settings).Folders(t.Context(), "")
		must(t, err)
		must(t, storage.PutBytes(t.Context(), open(t, settings), "key", []byte("x")))
	}
}

// Opening a store sends no request.
func TestGooglesEndpointPointsToItsOwnBackend(t *testing.T) {
	const endpoint = "https://Storage.googleapis.com"
	_, err := backends.Open(t.Context(), s3Settings(endpoint, "bucket"))
	wantMessage(t, err, "storage.endpoint", "set backend to gcs")

	t.Setenv("AWS_ENDPOINT_URL", endpoint)
	_, err = backends.Open(t.Context(), s3Settings("", "bucket"))
	wantMessage(t, err, "AWS_ENDPOINT_URL", "set backend to gcs")
}
