// Package azurebed makes containers on the test bed's Azurite. It stands apart so that only the
// tests that need the Azure SDK link it.
package azurebed

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// ServiceURL returns the account's URL on a loopback port: Azurite's own, or a proxy's.
func ServiceURL(port int) string { return "http://" + testbed.Addr(port) + "/" + testbed.AzureAccount }

// Client returns a client for [testbed.Azurite].
func Client(tb testing.TB) *azblob.Client {
	tb.Helper()
	key, err := azblob.NewSharedKeyCredential(testbed.AzureAccount, testbed.AzureKey)
	if err != nil {
		tb.Fatal(err)
	}
	client, err := azblob.NewClientWithSharedKeyCredential(ServiceURL(testbed.Azurite(tb).Port), key, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return client
}

// Container creates an empty container and returns its name.
func Container(tb testing.TB) string {
	tb.Helper()
	name := testbed.UniqueName("container")
	if _, err := Client(tb).CreateContainer(tb.Context(), name, nil); err != nil {
		tb.Fatal(err)
	}
	return name
}
