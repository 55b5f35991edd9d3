// Package azure stores objects in Azure Blob Storage.
package azure

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

// New returns the store that valid settings name. It uses no network.
func New(settings config.Storage, opts cloud.Options) (storage.Store, error) {
	address, err := containerURL(settings)
	if err != nil {
		return nil, err
	}
	client, err := connect(withEnvironment(settings), address, azcore.ClientOptions{
		Transport:                       opts.Client(),
		InsecureAllowCredentialWithHTTP: settings.AllowHTTP,
	})
	if err != nil {
		return nil, err
	}
	return cloud.New(driver{client}, "azure://"+address.Host+"/"+strings.TrimPrefix(address.Path, "/"), settings.KeyPrefix(), opts), nil
}

func containerURL(settings config.Storage) (*url.URL, error) {
	service, err := url.Parse(cmp.Or(settings.Endpoint, "https://"+settings.AccountName+".blob.core.windows.net"))
	if err != nil {
		return nil, fmt.Errorf("parse Azure endpoint: %w", err)
	}
	// A host that cannot carry the account's name has it in the path.
	if host := service.Hostname(); strings.Trim(service.Path, "/") == "" && (net.ParseIP(host) != nil || !strings.Contains(host, ".")) {
		service = service.JoinPath(settings.AccountName)
	}
	return service.JoinPath(settings.ContainerName), nil
}

// withEnvironment fills in credentials from the environment, unless they would
// override a way of signing in that the settings chose.
func withEnvironment(s config.Storage) config.Storage {
	secret := func(name string) config.Secret { return config.Secret(os.Getenv(name)) }
	workload := s.UseWorkloadIdentity != nil && *s.UseWorkloadIdentity
	if s.AccountKey == "" && s.SASToken == "" && s.ClientSecret == "" && s.ClientID == "" && s.TenantID == "" && !workload {
		s.AccountKey = cmp.Or(secret("AZURE_STORAGE_KEY"), secret("AZURE_STORAGE_ACCOUNT_KEY"))
		s.SASToken = secret("AZURE_STORAGE_SAS_TOKEN")
	}
	if !workload {
		s.ClientSecret = cmp.Or(s.ClientSecret, secret("AZURE_CLIENT_SECRET"))
	}
	s.ClientID = cmp.Or(s.ClientID, os.Getenv("AZURE_CLIENT_ID"))
	s.TenantID = cmp.Or(s.TenantID, os.Getenv("AZURE_TENANT_ID"))
	return s
}

func connect(settings config.Storage, address *url.URL, shared azcore.ClientOptions) (*container.Client, error) {
	options := &container.ClientOptions{ClientOptions: shared}
	options.Retry = policy.RetryOptions{MaxRetries: -1}

	switch {
	case settings.AccountKey != "":
		key, err := container.NewSharedKeyCredential(settings.AccountName, settings.AccountKey.Reveal())
		if err != nil {
			return nil, &config.FieldError{Path: "storage.account_key", Problem: "is not base64. Give only the key, not a connection string"}
		}
		return container.NewClientWithSharedKeyCredential(address.String(), key, options)
	case settings.SASToken != "":
		query, err := url.ParseQuery(strings.TrimPrefix(strings.TrimSpace(settings.SASToken.Reveal()), "?"))
		if err != nil || !query.Has("sig") || !query.Has("sv") {
			return nil, &config.FieldError{Path: "storage.sas_token", Problem: "must look like sv=…&sig=…, the part of a SAS URL after the question mark"}
		}
		return container.NewClientWithNoCredential(address.String()+"?"+query.Encode(), options)
	default:
		identity, err := newIdentity(settings, address.Hostname(), shared)
		if err != nil {
			return nil, err
		}
		return container.NewClient(address.String(), identity, options)
	}
}
