package testbed

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certs holds the paths of the PEM files of a new authority and of the two certificates that it
// signed. The server's is valid for localhost and 127.0.0.1.
type Certs struct {
	CA, CAKey             string
	ServerCert, ServerKey string
	ClientCert, ClientKey string
}

// newCerts writes a fresh set of certificates into dir.
func newCerts(dir string) (Certs, error) {
	in := func(name string) string { return filepath.Join(dir, name+".pem") }
	c := Certs{
		CA: in("ca"), CAKey: in("ca-key"),
		ServerCert: in("server"), ServerKey: in("server-key"),
		ClientCert: in("client"), ClientKey: in("client-key"),
	}
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "testbed CA " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(Host)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	authority, err := issue(ca, nil, c.CA, c.CAKey)
	if err != nil {
		return Certs{}, err
	}
	_, serverErr := issue(server, authority, c.ServerCert, c.ServerKey)
	_, clientErr := issue(clientTemplate(Username), authority, c.ClientCert, c.ClientKey)
	return c, errors.Join(serverErr, clientErr)
}

func clientTemplate(commonName string) *x509.Certificate {
	return &x509.Certificate{
		Subject:  pkix.Name{CommonName: commonName, Organization: []string{"Test bed"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// For returns the set with a new client certificate, whose subject is "CN=commonName,O=Test bed".
func (c Certs) For(tb testing.TB, commonName string) Certs {
	tb.Helper()
	ca, err := tls.LoadX509KeyPair(c.CA, c.CAKey)
	check(tb, err)
	dir := tb.TempDir()
	c.ClientCert, c.ClientKey = filepath.Join(dir, "client.pem"), filepath.Join(dir, "client-key.pem")
	_, err = issue(clientTemplate(commonName), &signer{cert: ca.Leaf, key: ca.PrivateKey}, c.ClientCert, c.ClientKey)
	check(tb, err)
	return c
}

// ClientConfig returns a configuration that trusts the authority and offers the client's certificate.
func (c Certs) ClientConfig() (*tls.Config, error) {
	ca, err := os.ReadFile(c.CA)
	if err != nil {
		return nil, err
	}
	pair, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: Host}, nil
}

type signer struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
}

// issue writes cert and a new key for it. Without a parent, cert signs itself.
func issue(cert *x509.Certificate, parent *signer, certPath, keyPath string) (*signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	issued := &signer{cert: cert, key: key}
	if parent == nil {
		parent = issued
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, cert, parent.cert, key.Public(), parent.key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return issued, errors.Join(writePEM(certPath, "CERTIFICATE", certDER), writePEM(keyPath, "PRIVATE KEY", keyDER))
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
