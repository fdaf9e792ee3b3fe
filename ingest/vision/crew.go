package vision

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A crew lends a batcher's renderers. Rendering waits for nothing but a processor, so there is
// at most one for each, however many workers there are. A sync.Pool would make another for
// every goroutine that is preempted and drop some at each collection, and the heap would never be level.
type crew struct {
	turns *semaphore.Weighted

	mu   sync.Mutex
	idle []*renderer // the last is the likeliest to be in cache
}

func newCrew() *crew { return &crew{turns: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))} }

func (c *crew) borrow(ctx context.Context) (*renderer, error) {
	if c.turns.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 {
		return new(renderer), nil
	}
	r := c.idle[last]
	c.idle = c.idle[:last]
	return r, nil
}

func (c *crew) giveBack(r *renderer) {
	r.close()
	c.mu.Lock()
	c.idle = append(c.idle, r)
	c.mu.Unlock()
	c.turns.Release(1)
}
