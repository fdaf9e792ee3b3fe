package remote

import "crypto/tls"

const DefaultTimeout = defaultTimeout

// These let a test stand in for either end.
var WireFormat = wireFormat

const (
	KindRequest = kindRequest
	KindBatch   = kindBatch
	KindFailure = kindFailure
)

func ConsumerTLS(secret []byte) (*tls.Config, error) { return tlsConfig(secret, consumer, server) }
func ServerTLS(secret []byte) (*tls.Config, error)   { return tlsConfig(secret, server, consumer) }
