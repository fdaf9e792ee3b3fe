package cluster

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/internal/shareddir"
)

// segmentBytes is the size of results at which the worker waits for their commit.
const segmentBytes = 4 << 20

// committer commits a worker's results in the background, so that many share one sync. The first goes at once; the
// pause between commits then grows with the age of the process, up to a second.
type committer struct {
	store  store
	header journal.Header
	cancel context.CancelCauseFunc
	wake   chan struct{}
	done   chan struct{}
	claims atomic.Bool // there are claims that may not be synced

	mu      sync.Mutex
	pending *journal.Builder // nil if there is nothing to commit

	commitMu sync.Mutex
	chain    *journal.Chain
	err      error // of the commit that failed; none follows it
}

// startCommitter returns a context that also ends when a commit fails.
func startCommitter(ctx context.Context, s store, chain *journal.Chain, header journal.Header) (context.Context, *committer) {
	c := &committer{store: s, chain: chain, header: header, wake: make(chan struct{}, 1), done: make(chan struct{})}
	ctx, c.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(c.done)
		// The last flush is for SIGTERM: it must not wait for the input in hand. close reports any error.
		defer c.flush() //nolint:errcheck // See above.
		for began := time.Now(); ; {
			select {
			case <-ctx.Done():
				return
			case <-c.wake:
			}
			if c.flush() != nil || shareddir.Sleep(ctx, shareddir.Pace(time.Since(began), longestPoll)) != nil {
				return
			}
		}
	}()
	return ctx, c
}

// claimed notes that results to come depend on a new claim.
func (c *committer) claimed() { c.claims.Store(true) }

func (c *committer) add(input int, result []byte) error {
	return c.edit(func(b *journal.Builder) error {
		b.Add(input, result, false)
		return nil
	})
}

// edit lets change add to the next segment.
func (c *committer) edit(change func(*journal.Builder) error) error {
	c.mu.Lock()
	if c.pending == nil {
		c.pending = &journal.Builder{Header: c.header}
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	err := change(c.pending)
	full := c.pending.Size() >= segmentBytes
	c.mu.Unlock()
	if err == nil && full {
		return c.flush()
	}
	return err
}

// flush returns once all that was added is committed.
func (c *committer) flush() error {
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	c.mu.Lock()
	segment := c.pending
	c.pending = nil
	c.mu.Unlock()
	if segment == nil || c.err != nil {
		return c.err
	}
	// If a result outlived its claim in a power cut, another worker would run the chunk again.
	if c.claims.Swap(false) {
		c.err = c.store.Sync(claimsDir)
	}
	if c.err == nil {
		c.err = c.chain.Append(segment)
	}
	if errors.Is(c.err, fs.ErrExist) {
		c.err = errSuperseded
	}
	if c.err != nil {
		c.cancel(c.err)
	}
	return c.err
}

func (c *committer) close() error {
	c.cancel(nil)
	<-c.done
	return c.flush()
}
