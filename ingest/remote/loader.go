package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/flat"
	"github.com/millrace/millrace/internal/stats"
)

const defaultMaxBatch = 1 << 30

// Options configure [Dial].
type Options struct {
	// Rank chooses among the server's loaders.
	Rank int
	// Resume is as in [ingest.Options]. States of local and remote loaders are
	// interchangeable.
	Resume []ingest.State
	// Prefetch is the most batches that are received ahead of the consumer. Zero
	// means two.
	Prefetch int
	// MaxBatch is the most bytes that a batch may claim. Zero means 1 GiB.
	MaxBatch int64
	// Timeout is how long the server may be gone or silent. A server that is only
	// slow is waited for. Zero means two minutes.
	Timeout time.Duration
	// Dial makes each connection, by default over TCP. Set it to follow a server
	// that comes back at another address, or to test in memory.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Logger is told of each reconnection.
	Logger *slog.Logger
}

// A Loader is an [ingest.Loader] in another process. Like that, it runs one
// epoch at a time, holds no connection between them, and needs no closing. Its
// methods are safe for concurrent use.
type Loader[B any] struct {
	*endpoint[B]
	address string
	opts    Options
	id      string
	serial  atomic.Int64
	spare   chan *flat.Memory
	running atomic.Bool

	mu      sync.Mutex
	state   []byte
	current ingest.Stats
	served  work // the server's share of current
	waits   stats.Waits
}

// Dial claims a rank of the server at address, from any consumer that had it. It
// waits for a server that has not started yet, and fails at once if the secret,
// the rank, the type B or the states do not suit it.
func Dial[B any](ctx context.Context, address string, secret []byte, opts Options) (*Loader[B], error) {
	if opts.Prefetch < 0 {
		return nil, errors.New("remote: Options.Prefetch is negative")
	}
	e, err := newEndpoint[B](secret, consumer, server, opts.Timeout, cmp.Or(opts.MaxBatch, defaultMaxBatch), opts.Logger)
	if err != nil {
		return nil, err
	}
	opts.Prefetch, opts.Resume = cmp.Or(opts.Prefetch, 2), slices.Clone(opts.Resume)
	if opts.Dial == nil {
		opts.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	l := &Loader[B]{endpoint: e, address: address, opts: opts, id: rand.Text(), spare: make(chan *flat.Memory, opts.Prefetch+4)}
	// These take turns, so the first batches bring the heap to its level, and no later delay raises it.
	for range min(opts.Prefetch, 8) + 1 {
		l.spare <- new(flat.Memory)
	}
	if err := l.fetch(ctx, request{Greeting: true}, func(a arrival[B]) { l.state = a.state }); err != nil {
		return nil, err
	}
	if err := new(ingest.State).UnmarshalBinary(l.state); err != nil {
		return nil, fmt.Errorf("remote: %s: %w", address, err)
	}
	return l, nil
}

// Epoch is as [ingest.Loader.Epoch]. When a connection fails it makes another,
// and goes on after the last batch that arrived whole. The server's errors keep
// their text, their place, and [ingest.ErrChanged] or [ingest.ErrTooLarge].
func (l *Loader[B]) Epoch(ctx context.Context, epoch int) iter.Seq2[ingest.Batch[B], error] {
	return func(yield func(ingest.Batch[B], error) bool) {
		if err := l.epoch(ctx, epoch, yield); err != nil {
			yield(ingest.Batch[B]{}, err)
		}
	}
}

func (l *Loader[B]) epoch(ctx context.Context, epoch int, yield func(ingest.Batch[B], error) bool) error {
	if !l.running.CompareAndSwap(false, true) {
		return errors.New("remote: the loader is already in an epoch")
	}
	defer l.running.Store(false)
	l.begin(epoch)
	defer l.end()

	ctx, stop := context.WithCancel(ctx)
	arrivals := make(chan arrival[B], l.opts.Prefetch-1) // and one in the hands of fetch
	var err error
	go func() {
		defer close(arrivals)
		err = l.fetch(ctx, request{Epoch: epoch}, func(a arrival[B]) { arrivals <- a })
	}()
	defer func() {
		stop()
		for a := range arrivals {
			a.batch.Release()
		}
	}()

	for {
		asked := time.Now()
		a, ok := <-arrivals
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !ok:
			return err
		}
		l.received(a, time.Since(asked))
		if a.end || !yield(a.batch, nil) {
			return nil
		}
	}
}

func (l *Loader[B]) begin(epoch int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.served = ingest.Stats{Epoch: epoch}, work{}
	l.waits.Begin()
}

func (l *Loader[B]) received(a arrival[B], waited time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state, l.served = a.state, a.work
	if !a.end {
		l.waits.Add(waited)
		l.current.Batches++
		l.current.Records += int64(a.batch.Len)
	}
}

func (l *Loader[B]) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waits.End()
}

// Batches is as [ingest.Loader.Batches].
func (l *Loader[B]) Batches(ctx context.Context) (batches int64, err error) {
	err = l.fetch(ctx, request{Count: true}, func(a arrival[B]) { batches = a.batches })
	return batches, err
}

// State returns the place after the last batch that the consumer received. It
// does not need the server.
func (l *Loader[B]) State() ingest.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	var state ingest.State
	// Dial has read one of this server's states. Should another be unreadable,
	// the empty State is one that no loader resumes from.
	_ = state.UnmarshalBinary(l.state)
	return state
}

// Stats describes the epoch in progress, or else the last one. Waits are the
// consumer's, network included; the times of the stages are the server's, whose
// loaders are taken to share its CPUs evenly.
func (l *Loader[B]) Stats() ingest.Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, w := l.current, l.served
	s.Elapsed, s.FirstBatch, s.Wait = l.waits.Times()
	s.WaitP50, s.WaitP90, s.WaitP99, s.WaitMax = l.waits.Percentiles()
	s.Bytes, s.Dropped, s.LostParts, s.ScannedParts = w.Bytes, w.Dropped, w.LostParts, w.ScannedParts
	s.Scan, s.Read, s.ReadWait, s.Transform, s.CPUs = w.Scan, w.Read, w.ReadWait, w.Transform, w.CPUs
	s.Network = max(s.Wait-w.Wait, 0)
	return s
}
