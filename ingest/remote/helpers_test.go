package remote_test

import (
	"context"
	"fmt"
	"iter"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
)

func TestMain(m *testing.M) {
	if os.Getenv(serveVariable) != "" {
		servePhotos()
		return
	}
	goleak.VerifyTestMain(m)
}

var secret = []byte("a secret for tests alone")

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// A network joins consumers to one server after another, in memory.
type network struct {
	mu       sync.Mutex
	listener *listener
	// meddle, if set, wraps the consumer's end of each connection.
	meddle func(net.Conn) net.Conn
	dials  atomic.Int64
}

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (n *network) listen() *listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listener = &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
	return n.listener
}

func (n *network) dial(context.Context, string) (net.Conn, error) {
	n.dials.Add(1)
	n.mu.Lock()
	l := n.listener
	n.mu.Unlock()
	if l == nil {
		return nil, net.ErrClosed
	}
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		if n.meddle != nil {
			near = n.meddle(near)
		}
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// serve starts a server, and returns what stops it. The end of the test does too.
func serve[B any](tb testing.TB, l net.Listener, loaders ...*ingest.Loader[B]) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := remote.Serve(ctx, l, secret, loaders, remote.ServeOptions{}); err != nil {
			tb.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	tb.Cleanup(stop)
	return stop
}

func dial[B any](t *testing.T, n *network, o remote.Options) *remote.Loader[B] {
	t.Helper()
	o.Dial = n.dial
	loader, err := remote.Dial[B](t.Context(), "memory", secret, o)
	if err != nil {
		t.Fatal(err)
	}
	return loader
}

// words is a source of five parts of 200 strings.
func words() *ingesttest.Source[string] {
	parts := make([][]string, 5)
	for i := range 1000 {
		parts[i/200] = append(parts[i/200], fmt.Sprint("word ", i))
	}
	return ingesttest.Memory(parts...).Uncounted()
}

func wordLoader(src ingest.Source[string], o ingest.Options) *ingest.Loader[[]string] {
	o.BatchSize, o.Shuffle, o.Window = 10, true, 8<<10
	return must(ingest.NewLoader(src, ingest.Slices[string](), o))
}

// collect returns copies of the first n batches, or of all if n is negative.
func collect[E any](epoch iter.Seq2[ingest.Batch[[]E], error], n int) (batches [][]E, _ error) {
	for batch, err := range epoch {
		if err != nil {
			return batches, err
		}
		batches = append(batches, slices.Clone(batch.Data))
		batch.Release()
		if len(batches) == n {
			break
		}
	}
	return batches, nil
}

func sameBatches(t *testing.T, got, want [][]string) {
	t.Helper()
	if len(want) == 0 || !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %d batches that differ from the %d of a local loader", len(got), len(want))
	}
}
