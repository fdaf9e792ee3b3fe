package remote

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
)

// minSecret is the least length of a secret. Anybody who can connect is shown a
// key derived from it, and could test guesses at leisure.
const minSecret = 16

// ErrWrongSecret means that the other end does not hold the same secret.
var ErrWrongSecret = errors.New("the other end has another secret")

type role string

const (
	server   role = "server"
	consumer role = "consumer"
)

// tlsConfig derives a key for each role from the secret. Each end shows its own
// in a certificate, and accepts only the other role's.
func tlsConfig(secret []byte, own, peer role) (*tls.Config, error) {
	if len(secret) < minSecret {
		return nil, fmt.Errorf("the secret has %d bytes and needs %d or more, chosen at random", len(secret), minSecret)
	}
	keys := map[role]ed25519.PrivateKey{}
	for _, r := range []role{own, peer} {
		seed, err := hkdf.Key(sha256.New, secret, nil, "millrace remote "+string(r), ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		keys[r] = ed25519.NewKeyFromSeed(seed)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, keys[own].Public(), keys[own])
	if err != nil {
		return nil, err
	}
	expected := keys[peer].Public().(ed25519.PublicKey)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[own]}},
		// Names, dates and chains mean nothing here. The handshake proves that the
		// peer holds its certificate's key, and VerifyConnection pins that key.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !expected.Equal(s.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}
