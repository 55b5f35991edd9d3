package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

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
