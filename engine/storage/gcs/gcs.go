// Package gcs stores objects in Google Cloud Storage.
package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	gstorage "cloud.google.com/go/storage"
	"google.golang.org/api/option"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

const (
	apiPath         = "/storage/v1"
	defaultEndpoint = "https://storage.googleapis.com"
	signInRemedy    = "Set service_account_path or GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`"
)

// New returns the store that valid settings name. It uses no network.
func New(ctx context.Context, settings config.Storage, opts cloud.Options) (storage.Store, error) {
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); settings.Endpoint == "" && emulator != "" {
		if settings.Endpoint = emulator; !strings.Contains(emulator, "://") {
			settings.Endpoint = "http://" + emulator
		}
		if err := settings.Validate(); err != nil {
			return nil, fmt.Errorf("the endpoint from STORAGE_EMULATOR_HOST: %w", err)
		}
	}
	endpoint := strings.TrimSuffix(strings.TrimSuffix(cmp.Or(settings.Endpoint, defaultEndpoint), "/"), apiPath)

	httpClient := opts.Client()
	// Credentials that the settings do not name are never sent unencrypted.
	if settings.ServiceAccountPath != "" || !strings.HasPrefix(strings.ToLower(endpoint), "http://") {
		if err := authorize(httpClient, settings.ServiceAccountPath); err != nil {
			return nil, err
		}
	}
	// The client above authenticates; told so, the SDK looks for no credentials.
	client, err := gstorage.NewClient(ctx, option.WithHTTPClient(httpClient), option.WithoutAuthentication(),
		option.WithEndpoint(endpoint+apiPath+"/"), gstorage.WithJSONReads())
	if err != nil {
		return nil, fmt.Errorf("set up Google Cloud Storage: %w", err)
	}
	client.SetRetry(gstorage.WithPolicy(gstorage.RetryNever))
	return cloud.New(driver{client.Bucket(settings.Bucket)}, "gs://"+settings.Bucket, settings.KeyPrefix(), opts), nil
}

func authorize(client *http.Client, keyPath string) error {
	options := &credentials.DetectOptions{Scopes: []string{gstorage.ScopeReadWrite}, Client: new(*client)}
	// Finding default credentials can mean asking the network, so it waits for
	// the first request.
	source := lazyCredentials(sync.OnceValues(func() (*auth.Credentials, error) { return credentials.DetectDefault(options) }))
	if keyPath != "" {
		key, err := readKey(keyPath, options)
		if err != nil {
			return &config.FieldError{Path: "storage.service_account_path", Problem: err.Error()}
		}
		source = func() (*auth.Credentials, error) { return key, nil }
	}
	return httptransport.AddAuthorizationMiddleware(client, auth.NewCredentials(&auth.CredentialsOptions{
		TokenProvider: source,
	}))
}

func readKey(path string, options *credentials.DetectOptions) (*auth.Credentials, error) {
	if json.Valid([]byte(path)) {
		return nil, errors.New("holds the key itself. Give the path of the key's file")
	}
	key, err := credentials.NewCredentialsFromFile(credentials.ServiceAccount, path, options)
	if err != nil {
		return nil, fmt.Errorf("must be a service account's JSON key (other kinds go in GOOGLE_APPLICATION_CREDENTIALS): %w", err)
	}
	return key, nil
}

type lazyCredentials func() (*auth.Credentials, error)

func (find lazyCredentials) Token(ctx context.Context) (token *auth.Token, err error) {
	found, err := find()
	if err == nil {
		token, err = found.Token(ctx)
	}
	if err != nil {
		return nil, &cloud.CredentialError{Err: err, Remedy: signInRemedy}
	}
	return token, nil
}
