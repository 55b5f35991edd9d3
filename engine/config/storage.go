package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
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
		switch name := Key(field); {
		case value.IsZero() && slices.Contains(required, name):
			f.add(name, "is required by the %s backend. Set it", s.Backend)
		case !value.IsZero() && !usedBy(field, s.Backend):
			f.add(name, "is a setting of %s, not of the %s backend. Remove it", strings.ReplaceAll(field.Tag.Get("backends"), " ", " and "), s.Backend)
		}
	}
}

func usedBy(field reflect.StructField, backend string) bool {
	backends := strings.Fields(field.Tag.Get("backends"))
	return len(backends) == 0 || slices.Contains(backends, backend)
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
	case endpoint.Scheme == "http" && !s.AllowHTTP && endpoint.Hostname() != "localhost" && !net.ParseIP(endpoint.Hostname()).IsLoopback():
		f.add("endpoint", "uses http://, which is not encrypted. Use https://, or set allow_http to true")
	}
}

// checkBucketName keeps a name from changing the meaning of a URL. The
// services' finer rules differ, and are left to them.
func checkBucketName(f *findings, key, name string) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if strings.Trim(name, allowed) != "" || strings.HasPrefix(name, ".") {
		f.add(key, "must be a bare name of letters, digits, dots, dashes and underscores. Put any folder in prefix")
	}
}

// ParseStorageURL returns the valid storage at a directory or at one of:
//
//	file:///directory
//	s3://bucket/prefix
//	gs://bucket/prefix, gcs://bucket/prefix
//	azure://container/prefix?account_name=account
//	azure://account.blob.core.windows.net/container/prefix
//
// A query gives other settings by their YAML names, but never secrets. Errors
// do not quote the URL, in case it holds a secret anyway.
func ParseStorageURL(location string) (Storage, error) {
	if location == "" {
		return Storage{}, errors.New("the storage location is empty. Use a directory, or a URL such as s3://bucket/prefix")
	}
	s := Storage{Backend: BackendFilesystem, Path: location}
	if strings.Contains(location, "://") {
		var err error
		if s, err = parseStorageURL(location); err != nil {
			return Storage{}, fmt.Errorf("the storage URL is not valid: %w", err)
		}
	}
	if err := s.Validate(); err != nil {
		return Storage{}, err
	}
	return s, nil
}

func parseStorageURL(location string) (Storage, error) {
	parsed, err := url.Parse(location)
	if err != nil || parsed.User != nil || strings.Contains(location, "#") {
		return Storage{}, errors.New("it cannot be parsed, or has a user or a #. Write it like s3://bucket/prefix?region=eu-west-1, " +
			"with no user or password, and with % written as %25 and # as %23")
	}
	s, err := storageAt(parsed)
	if err != nil {
		return Storage{}, err
	}
	options, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return Storage{}, errors.New("its options must look like ?region=eu-west-1&path_style=true")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if err := s.setOption(name, options[name]); err != nil {
			return Storage{}, fmt.Errorf("option %q %w", name, err)
		}
	}
	if s.Backend == BackendAzure && s.AccountName == "" {
		return Storage{}, errors.New("it names no Azure account. Write azure://CONTAINER/PREFIX?account_name=ACCOUNT " +
			"or azure://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX")
	}
	return s, nil
}

func storageAt(location *url.URL) (Storage, error) {
	host, path := location.Host, strings.TrimPrefix(location.Path, "/")
	switch location.Scheme {
	case "file":
		return directoryAt(location)
	case "s3":
		return Storage{Backend: BackendS3, Bucket: host, Prefix: path}, nil
	case "gs", "gcs":
		return Storage{Backend: BackendGCS, Bucket: host, Prefix: path}, nil
	case "azure":
		// A container's name has no dot, so a host with one is an account's.
		account, _, qualified := strings.Cut(host, ".")
		if !qualified {
			return Storage{Backend: BackendAzure, ContainerName: host, Prefix: path}, nil
		}
		container, prefix, _ := strings.Cut(path, "/")
		return Storage{
			Backend: BackendAzure, Endpoint: "https://" + host, AccountName: account, ContainerName: container, Prefix: prefix,
		}, nil
	default:
		return Storage{}, fmt.Errorf("scheme %q is unknown. Use file, s3, gs, gcs or azure", location.Scheme)
	}
}

func directoryAt(location *url.URL) (Storage, error) {
	path := location.Path
	switch location.Host {
	case "", "localhost":
		if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" {
			path = rest
		}
	case ".", "..":
		path = location.Host + path
	default:
		return Storage{}, errors.New("a file URL cannot have a host. Write file:///absolute/directory with three slashes, or just the directory")
	}
	return Storage{Backend: BackendFilesystem, Path: filepath.FromSlash(path)}, nil
}

func (s *Storage) setOption(name string, values []string) error {
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		switch {
		case Key(field) != name:
			continue
		case field.Type == reflect.TypeFor[Secret]():
			return errors.New("is a secret, which others could read in a URL. Use its environment variable or a configuration file")
		case len(values) > 1 || !value.IsZero():
			return errors.New("is given twice. Give it once")
		case field.Type.Kind() == reflect.String:
			value.SetString(values[0])
			return nil
		}
		flag, err := strconv.ParseBool(values[0])
		if err != nil {
			return errors.New("must be true or false")
		}
		if field.Type.Kind() == reflect.Pointer {
			value.Set(reflect.ValueOf(&flag))
		} else {
			value.SetBool(flag)
		}
		return nil
	}
	return errors.New("is unknown. Use the name of a storage setting, such as endpoint, region and path_style")
}
