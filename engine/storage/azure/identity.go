package azure

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
)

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
