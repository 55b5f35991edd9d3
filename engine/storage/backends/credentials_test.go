package backends_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/azurebed"
)

type environment map[string]string

func (e environment) set(t *testing.T) {
	t.Helper()
	for name, value := range e {
		t.Setenv(name, value)
	}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func wantUsable(t *testing.T, settings config.Storage) {
	t.Helper()
	store := open(t, settings)
	must(t, storage.PutBytes(t.Context(), store, "key", []byte(t.Name())))
	storagetest.WantContent(t, store, "key", []byte(t.Name()))
}

func TestS3CredentialSources(t *testing.T) {
	const id, secret = testbed.S3AccessKey, testbed.S3SecretKey
	bucket := newBucket(t, config.BackendS3)
	profile := writeFile(t, "[backup]\naws_access_key_id = "+id+"\naws_secret_access_key = "+secret+"\n")
	for name, tc := range map[string]struct {
		id, secret config.Secret
		env        environment
	}{
		"settings first": {id, secret, environment{"AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x", "AWS_SESSION_TOKEN": "x"}},
		"environment":    {"", "", environment{"AWS_ACCESS_KEY_ID": id, "AWS_SECRET_ACCESS_KEY": secret}},
		"one from each":  {id, "", environment{"AWS_SECRET_ACCESS_KEY": secret}},
		"profile":        {"", "", environment{"AWS_SHARED_CREDENTIALS_FILE": profile, "AWS_PROFILE": "backup"}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.env.set(t)
			bucket.AccessKey, bucket.SecretKey = tc.id, tc.secret
			wantUsable(t, bucket)
		})
	}

	bucket.AccessKey, bucket.SecretKey = "", ""
	_, err := open(t, bucket).Stat(t.Context(), "key")
	storagetest.WantClass(t, err, storage.ErrDenied)
	wantMessage(t, err, "no usable credentials", "access_key")
}

func TestS3TakesRegionEndpointAndTokenWhereTheyAreGiven(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/") || r.Header.Get("X-Amz-Security-Token") != "token" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	environment{"AWS_DEFAULT_REGION": "ap-south-1", "AWS_ENDPOINT_URL_S3": endpoint}.set(t)
	settings := s3Settings("", "bucket")
	settings.Region, settings.SessionToken = "", "token"
	_, err := open(t, settings).Stat(t.Context(), "key")
	must(t, err)
}

func TestS3SettingsComeBeforeTheEnvironment(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") || r.URL.Path != "/bucket/site/key" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	unused := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the environment's endpoint was used") })
	environment{"AWS_REGION": "ap-south-1", "AWS_DEFAULT_REGION": "ap-south-1", "AWS_ENDPOINT_URL": unused}.set(t)
	settings := s3Settings(endpoint, "bucket")
	settings.Region, settings.Prefix = "eu-north-1", "site"
	_, err := open(t, settings).Stat(t.Context(), "key")
	must(t, err)
}

func TestAzureKeysAndSignatures(t *testing.T) {
	container := newBucket(t, config.BackendAzure)
	signed, err := azurebed.Client(t).ServiceClient().NewContainerClient(container.ContainerName).GetSASURL(
		sas.ContainerPermissions{Read: true, Create: true, Write: true, List: true}, time.Now().Add(time.Hour), nil)
	must(t, err)
	_, token, _ := strings.Cut(signed, "?")
	const wrongKey, wrongToken = "d3Jvbmc=", "sv=2022-11-02&sig=wrong"

	for name, tc := range map[string]struct {
		key, token config.Secret
		env        environment
	}{
		"key before signature":        {testbed.AzureKey, wrongToken, nil},
		"signature":                   {"", config.Secret("?" + token), nil},
		"settings before environment": {"", config.Secret(token), environment{"AZURE_STORAGE_KEY": wrongKey}},
		"first key variable":          {"", "", environment{"AZURE_STORAGE_KEY": testbed.AzureKey, "AZURE_STORAGE_ACCOUNT_KEY": wrongKey}},
		"second key variable":         {"", "", environment{"AZURE_STORAGE_ACCOUNT_KEY": testbed.AzureKey, "AZURE_STORAGE_SAS_TOKEN": wrongToken}},
		"signature before principal":  {"", "", environment{"AZURE_STORAGE_SAS_TOKEN": token, "AZURE_CLIENT_SECRET": "incomplete"}},
		"signature variable":          {"", "", environment{"AZURE_STORAGE_SAS_TOKEN": token}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.env.set(t)
			container.AccountKey, container.SASToken = tc.key, tc.token
			wantUsable(t, container)
		})
	}
}

// tokenService stands in for an identity provider, which gives a token to the
// requests that it accepts, and for a storage service that demands that token.
func tokenService(t *testing.T, accepts func(*http.Request) bool) (string, cloud.Options) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
			_, _ = fmt.Fprintf(w, `{"issuer":"%[1]s/v2.0","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token"}`,
				"https://"+r.Host+"/tenant")
		case strings.HasSuffix(r.URL.Path, "/token") && accepts(r):
			_, _ = fmt.Fprint(w, `{"access_token":"granted","token_type":"Bearer","expires_in":3600}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			_, _ = fmt.Fprint(w, "{}")
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	opts := quick()
	opts.Transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	return server.URL, opts
}

func TestAzureIdentities(t *testing.T) {
	endpoint, opts := tokenService(t, func(r *http.Request) bool {
		return r.FormValue("client_id") == "client" && (r.FormValue("client_secret") == "hush" || r.FormValue("client_assertion") == "federated")
	})
	t.Setenv("AZURE_AUTHORITY_HOST", endpoint)
	federated, stale := writeFile(t, "federated"), writeFile(t, "stale")
	for name, tc := range map[string]struct {
		settings config.Storage
		env      environment
		denied   bool
	}{
		"service principal first": {
			settings: config.Storage{ClientID: "client", TenantID: "tenant", ClientSecret: "hush"},
			env:      environment{"AZURE_FEDERATED_TOKEN_FILE": stale, "AZURE_STORAGE_KEY": testbed.AzureKey},
		},
		"service principal variables": {env: environment{"AZURE_CLIENT_ID": "client", "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_SECRET": "hush"}},
		"workload identity detected":  {env: environment{"AZURE_CLIENT_ID": "client", "AZURE_TENANT_ID": "tenant", "AZURE_FEDERATED_TOKEN_FILE": federated}},
		"workload identity chosen": {
			settings: config.Storage{ClientID: "client", TenantID: "tenant", UseWorkloadIdentity: new(true)},
			env:      environment{"AZURE_FEDERATED_TOKEN_FILE": federated, "AZURE_CLIENT_SECRET": "stale"},
		},
		"wrong secret": {settings: config.Storage{ClientID: "client", TenantID: "tenant", ClientSecret: "hush-hush"}, denied: true},
	} {
		t.Run(name, func(t *testing.T) {
			tc.env.set(t)
			settings := tc.settings
			settings.Backend, settings.Endpoint, settings.AccountName, settings.ContainerName = config.BackendAzure, endpoint, "account", "container"
			_, err := openWith(t, settings, opts).Stat(t.Context(), "key")
			if !tc.denied {
				must(t, err)
				return
			}
			storagetest.WantClass(t, err, storage.ErrDenied)
			wantNoSecret(t, err)
		})
	}
}

func TestGCSServiceAccounts(t *testing.T) {
	endpoint, opts := tokenService(t, func(r *http.Request) bool { return r.FormValue("assertion") != "" })
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	account := func(tokenPath string) string {
		key, err := json.Marshal(map[string]string{
			"type": "service_account", "client_email": "backup@example.com", "token_uri": endpoint + tokenPath,
			"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})),
		})
		must(t, err)
		return writeFile(t, string(key))
	}
	stat := func(setting, variable string) error {
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", variable)
		settings := gcsSettings(endpoint, "bucket")
		settings.ServiceAccountPath = setting
		_, err := openWith(t, settings, opts).Stat(t.Context(), "key")
		return err
	}
	good, revoked := account("/token"), account("/revoked")
	must(t, stat(good, revoked))
	must(t, stat("", good))
	err = stat(revoked, good)
	storagetest.WantClass(t, err, storage.ErrDenied)
	wantMessage(t, err, "service_account_path")
}

func TestGCSEmulatorVariable(t *testing.T) {
	settings := newBucket(t, config.BackendGCS)
	t.Setenv("STORAGE_EMULATOR_HOST", strings.TrimPrefix(settings.Endpoint, "http://"))
	settings.Endpoint = ""
	wantUsable(t, settings)
}

func TestOpenNamesUnusableSettingsButNoSecret(t *testing.T) {
	t.Parallel()
	endpoint := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("Open used the network") })
	s3, gcs, azure := s3Settings(endpoint, "b"), gcsSettings(endpoint, "b"), azureSettings(endpoint, "c")
	for _, settings := range []config.Storage{s3, gcs, azure} {
		_, err := backends.Open(t.Context(), settings)
		must(t, err)
	}

	azure.AccountKey = ""
	for _, tc := range []struct {
		field    string
		settings config.Storage
		spoil    func(*config.Storage)
	}{
		{"prefix", s3, func(s *config.Storage) { s.Prefix = "a/../b" }},
		{"secret_key", s3, func(s *config.Storage) { s.SecretKey = "" }},
		{"access_key", s3, func(s *config.Storage) { s.AccessKey, s.SecretKey = "", "hush" }},
		{"service_account_path", gcs, func(s *config.Storage) { s.ServiceAccountPath = filepath.Join(t.TempDir(), "absent") }},
		{"service_account_path", gcs, func(s *config.Storage) { s.ServiceAccountPath = writeFile(t, `{"type":"x","secret":"hush"}`) }},
		{"service_account_path", gcs, func(s *config.Storage) { s.ServiceAccountPath = `{"private_key":"hush"}` }},
		{"account_key", azure, func(s *config.Storage) { s.AccountKey = "AccountName=a;AccountKey=hush" }},
		{"sas_token", azure, func(s *config.Storage) { s.SASToken = "hush" }},
		{"client_secret", azure, func(s *config.Storage) { s.ClientSecret = "hush" }},
		{"use_workload_identity", azure, func(s *config.Storage) { s.UseWorkloadIdentity = new(true) }},
	} {
		tc.spoil(&tc.settings)
		_, err := backends.Open(t.Context(), tc.settings)
		wantMessage(t, err, "storage."+tc.field+":")
		wantNoSecret(t, err)
	}
}
