package provider

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// locationKeys are the keys of the storage section that storageLocation reads.
var locationKeys = []string{"backend", "path", "bucket", "prefix", "endpoint", "account_name", "container_name"}

// storageLocation says where backups are kept, without secrets. A relative path
// stays relative, because a plan and its apply may run in different checkouts.
func storageLocation(s config.Storage) string {
	var location string
	switch s.Backend {
	case config.BackendS3:
		location = "s3://" + s.Bucket
		s.Endpoint = cmp.Or(s.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	case config.BackendGCS:
		location = "gs://" + s.Bucket
		s.Endpoint = cmp.Or(s.Endpoint, os.Getenv("STORAGE_EMULATOR_HOST"))
	case config.BackendAzure:
		location = "azure://" + s.AccountName + "/" + s.ContainerName
	default:
		return filepath.ToSlash(filepath.Clean(s.Path))
	}
	location = strings.TrimSuffix(location+"/"+s.KeyPrefix(), "/")
	if s.Endpoint != "" {
		location += " at " + baseURL(s.Endpoint)
	}
	return location
}

// baseURL drops a final slash, and any part that could be a secret. A section is not
// validated while a part of it is unknown.
func baseURL(address string) string {
	address = address[strings.LastIndex(address, "@")+1:]
	address, _, _ = strings.Cut(address, "?")
	return strings.TrimRight(address, "/")
}
