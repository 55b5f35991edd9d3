package config

import (
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// The values of [Storage.Backend].
const (
	BackendFilesystem = "filesystem"
	BackendS3         = "s3"
	BackendGCS        = "gcs"
	BackendAzure      = "azure"
	BackendMemory     = "memory"
)

// Storage says where backups are kept. Each field's backends tag lists the
// backends that use it.
type Storage struct {
	Backend string `json:"backend,omitempty" doc:"Where backups are kept: filesystem, s3, gcs, azure, or memory (which keeps nothing)."`

	Path string `json:"path,omitempty" backends:"filesystem" doc:"For filesystem, the directory that holds the backups; the first backup creates it."`

	Bucket    string `json:"bucket,omitempty" backends:"s3 gcs" doc:"For s3 and gcs, the bucket, which must exist."`
	Prefix    string `json:"prefix,omitempty" backends:"s3 gcs azure" doc:"For s3, gcs and azure, the folder in the bucket or container that holds the backups."`
	Endpoint  string `json:"endpoint,omitempty" backends:"s3 gcs azure" doc:"For s3, gcs and azure, the URL of a compatible service, sovereign cloud or emulator."`
	AllowHTTP bool   `json:"allow_http,omitempty" backends:"s3 gcs azure" doc:"Allow an http:// endpoint, which sends backups unencrypted."`

	Region       string `json:"region,omitempty" backends:"s3" doc:"For s3, the bucket's region; defaults to AWS_REGION, AWS_DEFAULT_REGION, then the AWS profile's. If none is set, the region is looked up from the bucket."`
	AccessKey    Secret `json:"access_key,omitempty" backends:"s3" doc:"For s3, the access key ID; defaults to AWS_ACCESS_KEY_ID, then the rest of the AWS credential chain."`
	SecretKey    Secret `json:"secret_key,omitempty" backends:"s3" doc:"For s3, the secret access key; defaults to AWS_SECRET_ACCESS_KEY."`
	SessionToken Secret `json:"session_token,omitempty" backends:"s3" doc:"For s3, the session token that goes with temporary keys."`
	PathStyle    bool   `json:"path_style,omitempty" backends:"s3" doc:"For s3, put the bucket in the URL's path instead of its host, as MinIO and Ceph need."`

	ServiceAccountPath string `json:"service_account_path,omitempty" backends:"gcs" doc:"For gcs, a service account's JSON key file; defaults to GOOGLE_APPLICATION_CREDENTIALS, then Application Default Credentials."`

	AccountName         string `json:"account_name,omitempty" backends:"azure" doc:"For azure, the storage account."`
	ContainerName       string `json:"container_name,omitempty" backends:"azure" doc:"For azure, the blob container, which must exist."`
	AccountKey          Secret `json:"account_key,omitempty" backends:"azure" doc:"For azure, the account key; defaults to AZURE_STORAGE_KEY, then AZURE_STORAGE_ACCOUNT_KEY."`
	SASToken            Secret `json:"sas_token,omitempty" backends:"azure" doc:"For azure, a shared access signature; defaults to AZURE_STORAGE_SAS_TOKEN."`
	ClientID            string `json:"client_id,omitempty" backends:"azure" doc:"For azure, the client ID of a service principal, workload identity or managed identity; defaults to AZURE_CLIENT_ID."`
	TenantID            string `json:"tenant_id,omitempty" backends:"azure" doc:"For azure, the Microsoft Entra tenant; defaults to AZURE_TENANT_ID."`
	ClientSecret        Secret `json:"client_secret,omitempty" backends:"azure" doc:"For azure, the service principal's secret; defaults to AZURE_CLIENT_SECRET."`
	UseWorkloadIdentity *bool  `json:"use_workload_identity,omitempty" backends:"azure" doc:"For azure, whether to use AKS workload identity; by default, when AZURE_FEDERATED_TOKEN_FILE is set."`
}

// requiredStorageFields has an entry for every backend.
var requiredStorageFields = map[string][]string{
	BackendFilesystem: {"path"},
	BackendS3:         {"bucket"},
	BackendGCS:        {"bucket"},
	BackendAzure:      {"account_name", "container_name"},
	BackendMemory:     nil,
}

// Validate checks the storage section.
func (s Storage) Validate() error {
	f := findings{section: "storage"}
	if s.checkFitsBackend(&f); len(f.errs) > 0 {
		return f.err()
	}
	if strings.Contains(s.Path, "://") {
		f.add("path", "is a URL, but the filesystem backend needs a directory. Set a directory, or choose the s3, gcs or azure backend")
	}
	localPath(&f, "path", s.Path)
	s.checkEndpoint(&f)
	checkBucketName(&f, "bucket", s.Bucket)
	checkBucketName(&f, "account_name", s.AccountName)
	checkBucketName(&f, "container_name", s.ContainerName)
	return f.err()
}

// KeyPrefix returns Prefix as it starts every key: "", or a folder and a slash.
func (s Storage) KeyPrefix() string {
	if folder := strings.Trim(s.Prefix, "/"); folder != "" {
		return folder + "/"
	}
	return ""
}

// checkFitsBackend finds the settings that the backend lacks, or has no use for.
func (s Storage) checkFitsBackend(f *findings) {
	required, known := requiredStorageFields[s.Backend]
	if !known {
		f.add("backend", "%q is not known. Use filesystem, s3, gcs, azure or memory", s.Backend)
		return
	}
	for field, value := range reflect.ValueOf(s).Fields() {
		name, backends := Key(field), strings.Fields(field.Tag.Get("backends"))
		switch {
		case value.IsZero() && slices.Contains(required, name):
			f.add(name, "is required by the %s backend. Set it", s.Backend)
		case !value.IsZero() && len(backends) > 0 && !slices.Contains(backends, s.Backend):
			f.add(name, "is a setting of %s, not of the %s backend. Remove it", strings.Join(backends, " and "), s.Backend)
		}
	}
}

// checkEndpoint never quotes the endpoint, which may wrongly hold a secret.
func (s Storage) checkEndpoint(f *findings) {
	if s.Endpoint == "" {
		return
	}
	endpoint, err := url.Parse(s.Endpoint)
	switch {
	case err != nil || endpoint.Hostname() == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		f.add("endpoint", "must be a URL such as https://storage.example.com:9000")
	case endpoint.User != nil || endpoint.RawQuery != "" || endpoint.Fragment != "":
		f.add("endpoint", "must have no user, password or query. Put credentials in their own storage settings")
	case s.Backend == BackendS3 && strings.HasSuffix(strings.ToLower(endpoint.Hostname()), ".googleapis.com"):
		f.add("endpoint", "is Google Cloud Storage, which rejects the signatures of the s3 backend. Use a gs:// URL, or set backend to gcs")
	case endpoint.Scheme == "http" && !s.AllowHTTP && !isLoopbackHost(endpoint.Hostname()):
		f.add("endpoint", "uses http://, which is not encrypted. Use https://, or set allow_http to true")
	}
}

func isLoopbackHost(host string) bool {
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// checkBucketName keeps a name from changing the meaning of a URL. The
// services' finer rules differ, and are left to them.
func checkBucketName(f *findings, key, name string) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if strings.Trim(name, allowed) != "" || strings.HasPrefix(name, ".") {
		f.add(key, "must be a bare name of letters, digits, dots, dashes and underscores. Put any folder in prefix")
	}
}
