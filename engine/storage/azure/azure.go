// Package azure stores objects in Azure Blob Storage.
package azure

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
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

// newIdentity returns the Microsoft Entra identity that signs in to host.
func newIdentity(settings config.Storage, host string, options azcore.ClientOptions) (azcore.TokenCredential, error) {
	// An authority that the user names is not checked with the public cloud,
	// which a private one cannot reach.
	private := os.Getenv("AZURE_AUTHORITY_HOST") != ""
	switch {
	case private:
	case strings.HasSuffix(host, ".usgovcloudapi.net"):
		options.Cloud = azcloud.AzureGovernment
	case strings.HasSuffix(host, ".chinacloudapi.cn"):
		options.Cloud = azcloud.AzureChina
	}
	identity, err := chooseIdentity(settings, options, private)
	if err != nil {
		return nil, fmt.Errorf("set up Azure credentials: %w", err)
	}
	return explainedIdentity{identity}, nil
}

func chooseIdentity(s config.Storage, options azcore.ClientOptions, private bool) (azcore.TokenCredential, error) {
	federated := os.Getenv("AZURE_FEDERATED_TOKEN_FILE") != ""
	workload := federated
	if s.UseWorkloadIdentity != nil {
		workload = *s.UseWorkloadIdentity
	}
	switch {
	case s.ClientSecret != "" && (s.ClientID == "" || s.TenantID == ""):
		return nil, &config.FieldError{Path: "storage.client_secret", Problem: "needs client_id and tenant_id, or AZURE_CLIENT_ID and AZURE_TENANT_ID"}
	case s.ClientSecret != "":
		return azidentity.NewClientSecretCredential(s.TenantID, s.ClientID, s.ClientSecret.Reveal(),
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: private})
	case workload && !federated:
		return nil, &config.FieldError{Path: "storage.use_workload_identity", Problem: "needs AZURE_FEDERATED_TOKEN_FILE, which AKS sets in pods labelled azure.workload.identity/use"}
	case workload:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, ClientID: s.ClientID, TenantID: s.TenantID, DisableInstanceDiscovery: private,
		})
	case federated || s.ClientID != os.Getenv("AZURE_CLIENT_ID"):
		// The default chain would take the workload identity that the settings
		// disable, or ignore their client_id.
		managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
		if s.ClientID != "" {
			managed.ID = azidentity.ClientID(s.ClientID)
		}
		return azidentity.NewManagedIdentityCredential(managed)
	default:
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
			ClientOptions: options, TenantID: s.TenantID, DisableInstanceDiscovery: private,
		})
	}
}

type explainedIdentity struct{ source azcore.TokenCredential }

func (i explainedIdentity) GetToken(ctx context.Context, request policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := i.source.GetToken(ctx, request)
	if err != nil {
		return token, &cloud.CredentialError{Err: err, Remedy: "Set account_key, sas_token, or client_id, tenant_id and client_secret, or run `az login`"}
	}
	return token, nil
}
