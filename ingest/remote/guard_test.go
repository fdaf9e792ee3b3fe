package remote_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
	"github.com/millrace/millrace/internal/frame"
)

var otherSecret = []byte("not the secret of the server")

func TestNothingIsReadWithoutTheSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int64
		n := new(network)
		serve(t, n.listen(), stepped(func(context.Context) { made.Add(1) }))

		if _, err := remote.Dial[[]string](t.Context(), "", otherSecret, remote.Options{Dial: n.dial}); !errors.Is(err, remote.ErrWrongSecret) || n.dials.Load() != 1 {
			t.Errorf("after %d tries with another secret: %v", n.dials.Load(), err)
		}

		// The server must refuse by itself, also a client that does not check it.
		noCertificate := must(remote.ConsumerTLS(secret))
		noCertificate.Certificates = nil
		for name, config := range map[string]*tls.Config{
			"another secret":       must(remote.ConsumerTLS(otherSecret)),
			"the server's own key": must(remote.ServerTLS(secret)),
			"no certificate":       noCertificate,
		} {
			config.VerifyConnection = nil
			conn := must(n.dial(t.Context(), ""))
			if data, err := io.ReadAll(tls.Client(conn, config)); err == nil || len(data) > 0 {
				t.Errorf("a client with %s read %d bytes, %v", name, len(data), err)
			}
			_ = conn.Close()
		}

		start := time.Now()
		if data, _ := io.ReadAll(must(n.dial(t.Context(), ""))); len(data) > 0 || time.Since(start) != remote.DefaultTimeout/4 {
			t.Errorf("a client that said nothing read %d bytes, and was kept for %v", len(data), time.Since(start))
		}
		if made.Load() != 0 {
			t.Errorf("the loader made %d batches", made.Load())
		}
		must(collect(dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0), 1))
	})
}

type tappedConn struct {
	net.Conn
	tap *bytes.Buffer
}

func (c tappedConn) Read(p []byte) (int, error) { return io.TeeReader(c.Conn, c.tap).Read(p) }

func TestBatchesAreEncrypted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tap bytes.Buffer
		n := &network{meddle: func(conn net.Conn) net.Conn { return tappedConn{conn, &tap} }}
		serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
		must(collect(dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0), -1))
		if tap.Len() < 8000 || bytes.Contains(tap.Bytes(), []byte("word ")) {
			t.Errorf("the %d bytes on the wire are not the records, encrypted", tap.Len())
		}
	})
}

// badMessages returns what a peer with the secret but a fault might send, by
// the words that should refuse it.
func badMessages(kind byte, limit int) map[string][]byte {
	format := remote.WireFormat(1 << 40)
	newer := format
	newer.Version++
	var oversized headerOnly
	_ = format.NewWriter(&oversized).Write(kind, make([]byte, limit+1))
	return map[string][]byte{
		"too large":     oversized,
		"damaged":       bytes.Repeat([]byte("x"), frame.HeaderSize),
		"newer version": must(newer.Append(nil, kind)),
		"malformed":     must(format.Append(nil, kind, []byte{0xff, 0xff, 0xff, 0xff, 0x7f})),
		"out of place":  must(format.Append(nil, 99)),
	}
}

// headerOnly keeps a frame's header, so a reader that waited for the payload would hang.
type headerOnly []byte

func (h *headerOnly) Write(p []byte) (int, error) {
	*h = append(*h, p[:frame.HeaderSize]...)
	return 0, io.ErrShortWrite
}

func TestServerRefusesBadRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
		for want, message := range badMessages(remote.KindRequest, 64<<20) {
			raw := must(n.dial(t.Context(), ""))
			conn := tls.Client(raw, must(remote.ConsumerTLS(secret)))
			must(conn.Write(message))
			kind, payload, err := remote.WireFormat(1 << 20).NewReader(conn).Read(nil)
			if err != nil || kind != remote.KindFailure || !bytes.Contains(payload, []byte(want)) {
				t.Errorf("got kind %d, %q, %v; want %q", kind, payload, err, want)
			}
			_ = raw.Close()
		}
		must(collect(dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0), 1))
	})
}

func TestConsumerRefusesBadReplies(t *testing.T) {
	for want, message := range badMessages(remote.KindBatch, 1<<20) {
		synctest.Test(t, func(t *testing.T) {
			n := new(network)
			l := n.listen()
			var server sync.WaitGroup
			defer server.Wait()
			server.Go(func() {
				conn := tls.Server(must(l.Accept()), must(remote.ServerTLS(secret)))
				_, _, _ = remote.WireFormat(1 << 20).NewReader(conn).Read(nil)
				_, _ = conn.Write(message)
				_, _ = io.Copy(io.Discard, conn)
			})
			_, err := remote.Dial[[]string](t.Context(), "", secret, remote.Options{Dial: n.dial, MaxBatch: 1 << 20})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestBatchOverTheLimitIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		serve(t, n.listen(), must(ingest.NewLoader(ingesttest.Memory(make([]int64, 1000)), ingest.Slices[int64](), ingest.Options{BatchSize: 1000})))
		_, err := collect(dial[[]int64](t, n, remote.Options{MaxBatch: 7999}).Epoch(t.Context(), 0), -1)
		if err == nil || !strings.Contains(err.Error(), "Options.MaxBatch is 7999 bytes") {
			t.Errorf("got %v", err)
		}
	})
}
