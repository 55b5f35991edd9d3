package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"time"
)

// tokenKeyID is both the id of the signing key and the tokens' audience.
const tokenKeyID = "rabbitmq"

// AllScopes let a token's bearer do anything.
const AllScopes = "rabbitmq.tag:administrator rabbitmq.configure:*/* rabbitmq.write:*/* rabbitmq.read:*/*"

// An Issuer signs OAuth 2 tokens with a key that the broker has in a file, so no
// identity provider is involved.
type Issuer struct {
	key           *ecdsa.PrivateKey
	publicKeyPath string
}

func newIssuer(dir string) (*Issuer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	issuer := &Issuer{key: key, publicKeyPath: filepath.Join(dir, "token-key.pem")}
	return issuer, writePEM(issuer.publicKeyPath, "PUBLIC KEY", der)
}

// Token returns a token for subject, with scopes that spaces separate.
func (i *Issuer) Token(subject, scopes string, lifetime time.Duration) string {
	encode := func(part map[string]any) string {
		text, _ := json.Marshal(part) // It has only text and numbers.
		return base64.RawURLEncoding.EncodeToString(text)
	}
	signed := encode(map[string]any{"alg": "ES256", "kid": tokenKeyID}) + "." +
		encode(map[string]any{"sub": subject, "aud": tokenKeyID, "scope": scopes, "exp": time.Now().Add(lifetime).Unix()})
	digest := sha256.Sum256([]byte(signed))
	r, s, _ := ecdsa.Sign(rand.Reader, i.key, digest[:]) // The key is valid, and rand.Reader never fails.
	signature := append(r.FillBytes(make([]byte, sha256.Size)), s.FillBytes(make([]byte, sha256.Size))...)
	return signed + "." + base64.RawURLEncoding.EncodeToString(signature)
}

// configuration has the broker take these tokens, and a certificate's common name as its user.
func (i *Issuer) configuration() []string {
	return []string{
		"auth_mechanisms.1 = EXTERNAL",
		"ssl_cert_login_from = common_name",
		"auth_backends.1 = internal",
		"auth_backends.2 = rabbit_auth_backend_oauth2",
		"auth_oauth2.resource_server_id = " + tokenKeyID,
		"auth_oauth2.signing_keys." + tokenKeyID + " = " + i.publicKeyPath,
		"management.disable_basic_auth = true",
	}
}
