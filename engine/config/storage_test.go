package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestParseStorageURL(t *testing.T) {
	for location, want := range map[string]config.Storage{
		"backups/100% #1?":        {Backend: "filesystem", Path: "backups/100% #1?"},
		"file:///var/my%20data":   {Backend: "filesystem", Path: filepath.FromSlash("/var/my data")},
		"file://./backups":        {Backend: "filesystem", Path: filepath.FromSlash("./backups")},
		"s3://bucket":             {Backend: "s3", Bucket: "bucket"},
		"S3://bucket/prod/eu one": {Backend: "s3", Bucket: "bucket", Prefix: "prod/eu one"},
		"s3://bucket/prod/?endpoint=http://minio:9000&allow_http=true&path_style=true&region=eu-west-1": {
			Backend: "s3", Bucket: "bucket", Prefix: "prod/", Endpoint: "http://minio:9000", AllowHTTP: true, PathStyle: true, Region: "eu-west-1",
		},
		"gs://bucket/prod": {Backend: "gcs", Bucket: "bucket", Prefix: "prod"},
		"gcs://bucket?service_account_path=/key.json": {Backend: "gcs", Bucket: "bucket", ServiceAccountPath: "/key.json"},
		"azure://box/prod?account_name=acme&use_workload_identity=false": {
			Backend: "azure", ContainerName: "box", Prefix: "prod", AccountName: "acme", UseWorkloadIdentity: new(false),
		},
		"azure://acme.blob.core.windows.net/box/prod": {
			Backend: "azure", ContainerName: "box", Prefix: "prod", AccountName: "acme", Endpoint: "https://acme.blob.core.windows.net",
		},
	} {
		got, err := config.ParseStorageURL(location)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: error %v, difference:\n%s", location, err, diff)
		}
	}
}

func TestParseStorageURLNamesTheProblemButNoSecret(t *testing.T) {
	for location, want := range map[string]string{
		"":                                    "is empty",
		"ftp://host/dir":                      `scheme "ftp"`,
		"file://var/backups":                  "three slashes",
		"s3://":                               "storage.bucket: is required",
		"s3://key:hush@bucket":                "no user or password",
		"s3://key:hush/x@bucket":              "no user or password",
		"s3://bucket/a#b":                     "%23",
		"s3://bucket?secret_key=hush":         "is a secret",
		"s3://bucket?pathstyle=true":          `"pathstyle" is unknown`,
		"s3://bucket?path_style=maybe":        "true or false",
		"s3://bucket/a?prefix=b":              "given twice",
		"s3://bucket?endpoint=http://minio":   "allow_http",
		"gs://bucket?region=eu":               "storage.region: is a setting of s3",
		"azure://box/prod":                    "account_name=",
		"azure://box?account_name=a&sig=hush": `"sig" is unknown`,
	} {
		_, err := config.ParseStorageURL(location)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s: got %q, want %q", location, got, want)
		}
	}
}

func TestStorageValidate(t *testing.T) {
	for _, tc := range []struct {
		storage config.Storage
		want    []string
	}{
		{config.Storage{Backend: "memory"}, nil},
		{config.Storage{Backend: "s3", Bucket: "b", Endpoint: "http://127.0.0.1:9000"}, nil},
		{config.Storage{}, []string{"backend"}},
		{config.Storage{Backend: "filesystem", Bucket: "b", SecretKey: "hush"}, []string{"path", "bucket", "secret_key"}},
		{config.Storage{Backend: "filesystem", Path: "s3://bucket"}, []string{"path"}},
		{config.Storage{Backend: "filesystem", Path: "~/backups"}, []string{"path"}},
		{config.Storage{Backend: "s3", Bucket: "b/prod", Endpoint: "minio:9000"}, []string{"endpoint", "bucket"}},
		{config.Storage{Backend: "gcs", Bucket: "b", UseWorkloadIdentity: new(false)}, []string{"use_workload_identity"}},
		{config.Storage{Backend: "azure"}, []string{"account_name", "container_name"}},
		{config.Storage{Backend: "azure", AccountName: "a", ContainerName: "c", Endpoint: "https://a.example?sig=hush"}, []string{"endpoint"}},
	} {
		var got []string
		if err := tc.storage.Validate(); err != nil {
			for line := range strings.Lines(err.Error()) {
				field, _, _ := strings.Cut(strings.TrimPrefix(line, "storage."), ":")
				got = append(got, field)
			}
			if strings.Contains(err.Error(), "hush") {
				t.Errorf("error %q shows a secret", err)
			}
		}
		if !cmp.Equal(got, tc.want) {
			t.Errorf("%+v: got errors in %q, want in %q", tc.storage, got, tc.want)
		}
	}
}
