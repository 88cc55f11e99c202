package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// User is an identity that the API server knows. Only Admin has rights until a test binds a role.
type User string

// The users.
const (
	Admin   User = "admin"
	Planner User = "kubecycle-plan"
	Applier User = "kubecycle-apply"
	Nobody  User = "nobody"
)

// Credentials are made anew for each cluster. One self-signed certificate is the
// authority, the server's certificate and an administrator's client certificate.
type Credentials struct {
	Certificate []byte
	Key         []byte
	Tokens      map[User]string
}

func newCredentials(host string) (Credentials, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Credentials{}, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: string(Admin), Organization: []string{"system:masters"}},
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().AddDate(0, 1, 0),
		IPAddresses:  []net.IP{net.ParseIP(host), net.IPv4(127, 0, 0, 1), net.IPv4(10, 96, 0, 1)},
		KeyUsage:     x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:         true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Credentials{}, err
	}
	credentials := Credentials{Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), Tokens: map[User]string{}}
	for _, user := range []User{Admin, Planner, Applier, Nobody} {
		credentials.Tokens[user] = rand.Text()
	}
	credentials.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return credentials, err
}

func (c Credentials) tokenFile() []byte {
	var file []byte
	for user, token := range c.Tokens {
		group := "users"
		if user == Admin {
			group = "system:masters"
		}
		file = fmt.Appendf(file, "%s,%s,%s,%s\n", token, user, user, group)
	}
	return file
}
