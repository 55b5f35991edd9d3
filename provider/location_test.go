package provider

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestStorageLocationNamesThePlaceAndNoSecret(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_ENDPOINT_URL", "https://user:secret@minio.example/?token=secret")
	t.Setenv("STORAGE_EMULATOR_HOST", "")
	for want, storage := range map[string]config.Storage{
		"backups":                       {Backend: config.BackendFilesystem, Path: "./backups/"},
		"s3://b/p at https://a.example": {Backend: config.BackendS3, Bucket: "b", Prefix: "/p/", Endpoint: "https://a.example/", SecretKey: "secret"},
		"s3://b at minio.example":       {Backend: config.BackendS3, Bucket: "b"},
		"gs://b/p":                      {Backend: config.BackendGCS, Bucket: "b", Prefix: "p"},
		"azure://a/c/p":                 {Backend: config.BackendAzure, AccountName: "a", ContainerName: "c", Prefix: "p"},
	} {
		if got := storageLocation(storage); got != want {
			t.Errorf("the location is %q, want %q", got, want)
		}
	}
}
