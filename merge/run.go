package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/panics"
)

// Every merge is the same pipeline. A reader queues the input's items in
// batches, a mapper may turn them into batches of results, and the caller's
// goroutine consumes them. Each stage pauses when its share of the budget is
// full, and a batch stays charged to its stage until it is released.

// A batch is consecutive items, or one error in the place of an item.
type batch[T any] struct {
	start int
	items []T
	bytes int64
	err   error // an *ItemError takes up one index; any other ends the input
}

// errEnd is the error of the batch that follows the last item.
var errEnd = errors.New("end of input")

// end returns the index that follows b.
func (b batch[T]) end() int {
	if _, failed := b.err.(*ItemError); failed { //nolint:errorlint // Only the pipeline's own wrapping counts.
		return b.start + 1
	}
	return b.start + len(b.items)
}

// isLast reports whether b ends the input, well or badly.
func (b batch[T]) isLast() bool { return b.err != nil && b.end() == b.start }

// cut removes the first n items of b and returns them, with their share of its bytes.
func (b *batch[T]) cut(n int) batch[T] {
	head := batch[T]{start: b.start, items: b.items[:n:n], bytes: b.bytes}
	if n < len(b.items) {
		head.bytes = b.bytes / int64(len(b.items)) * int64(n)
	}
	b.start, b.items, b.bytes = b.start+n, b.items[n:], b.bytes-head.bytes
	return head
}

// A queue holds batches in order of their start.
type queue[T any] []batch[T]

func (q *queue[T]) insert(b batch[T]) {
	i, _ := slices.BinarySearchFunc(*q, b.start, func(e batch[T], start int) int { return e.start - start })
	*q = slices.Insert(*q, i, b)
}

// pop removes the first batch, or its first most items if it has more.
func (q *queue[T]) pop(most int) (b batch[T]) {
	head := &(*q)[0]
	if len(head.items) > most {
		return head.cut(most)
	}
	b, *head = *head, batch[T]{}
	*q = (*q)[1:]
	return b
}

// A source is the stage that the consumer draws on. Its methods need run.mu.
type source[T any] interface {
	// Poll returns the next batch, of at most most items, if it is ready.
	Poll(most int) (batch[T], bool)
	// Release takes bytes that poll handed out off the budget.
	Release(bytes int64)
	// Awaited returns the item that holds the source up, and why.
	Awaited() (item int, stage string)
}

// A description is the part of an [Input] that does not depend on its type.
type description interface {
	ID() string
	Len() int
	Describe(i int) (name string, bytes int64)
}

// A run is the state that the stages of one merge share.
type run struct {
	parent context.Context // the caller's
	ctx    context.Context
	cancel context.CancelCauseFunc
	opts   Options
	input  description
	tasks  sync.WaitGroup
	meter  meter

	// These are polled between items, where ctx.Err would cost too much.
	stopped atomic.Bool // ctx has ended
	due     atomic.Bool // a checkpoint is wanted

	mu      sync.Mutex
	changed sync.Cond
	awaited func() (int, string) // set while the consumer waits for its source

	// These belong to the consumer.
	covered []Span
	dropped []*ItemError
}

// begin starts a merge, which the caller must end with close.
func begin(ctx context.Context, in description, opts Options) (*run, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	r := &run{parent: ctx, opts: opts.withDefaults(), input: in}
	r.changed.L = &r.mu
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.meter.watched = opts.Progress != nil || opts.Logger != nil
	r.meter.reset(0, in.Len())
	r.tasks.Go(func() {
		<-r.ctx.Done()
		r.raise(&r.stopped)
	})
	if r.meter.watched {
		r.spawn(r.watch)
	}
	return r, nil
}

// close stops the stages, waits for them, and gives the last report.
func (r *run) close() {
	r.cancel(nil)
	r.tasks.Wait()
	if r.opts.Progress != nil {
		// The merge's outcome is settled, so a panic here can only be logged.
		if err := panics.Call(func() error { r.opts.Progress(r.meter.read()); return nil }); err != nil {
			r.opts.Logger.Error("merge: progress callback failed", "error", err)
		}
	}
}

// raise sets a flag and wakes whatever waits.
func (r *run) raise(flag *atomic.Bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	flag.Store(true)
	r.changed.Broadcast()
}

// spawn runs task in the background. If it panics or ends its goroutine, as
// t.Fatal does, the merge stops and does not hang.
func (r *run) spawn(task func()) {
	r.tasks.Go(func() { r.guard(task) })
}

func (r *run) guard(task func()) {
	err := errors.New("runtime.Goexit was called in a worker")
	defer func() {
		if err != nil {
			r.cancel(err)
		}
	}()
	defer panics.Recover(&err)
	task()
	err = nil
}

// interruption returns why the merge was stopped, or nil. The caller's context
// ends a moment before ours, and an iterator that watches it may by then have
// returned as if it were done.
func (r *run) interruption() error {
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case r.parent.Err() != nil:
		return context.Cause(r.parent)
	}
	return nil
}

// receive waits for the next batch. It returns a last batch if the merge is
// stopped, and an empty one if a checkpoint falls due.
func receive[T any](r *run, src source[T], most int) batch[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.awaited = nil }()
	for {
		if err := r.interruption(); err != nil {
			return batch[T]{err: fmt.Errorf("%w", err)} // wrapped, so that it is never taken for a failed item
		}
		if r.due.Load() {
			return batch[T]{}
		}
		if b, ok := src.Poll(most); ok {
			return b
		}
		if r.awaited == nil {
			r.awaited = src.Awaited
			r.changed.Broadcast() // a mapper may go over its budget for a consumer that waits
		}
		r.changed.Wait()
	}
}

// release lets go of a batch that has been consumed.
func release[T any](r *run, src source[T], b batch[T]) {
	clear(b.items) // a neighbour may keep the array alive
	r.mu.Lock()
	defer r.mu.Unlock()
	src.Release(b.bytes)
	r.changed.Broadcast()
}

func (r *run) itemError(i int, err error) *ItemError {
	if own, ok := err.(*ItemError); ok && own.Index == i { //nolint:errorlint // A wrapped one has text that must be kept.
		err = own.Err
	}
	name, _ := r.input.Describe(i)
	return &ItemError{Index: i, Name: name, Err: err}
}

// cover records that n items from start are in the result.
func (r *run) cover(start, n int) {
	r.covered = addSpan(r.covered, Span{start, start + n})
}

// drop leaves a failed item out and returns nil, if that is allowed. Otherwise
// it returns the error that ends the merge.
func (r *run) drop(err error) error {
	item, failed := err.(*ItemError) //nolint:errorlint // Only the pipeline's own wrapping counts.
	if !failed || len(r.dropped) >= r.opts.Drop {
		return err
	}
	r.dropped = append(r.dropped, item)
	r.meter.dropped.Add(1)
	r.meter.advance(1, 0)
	r.opts.Logger.Warn("merge: dropped a failed item", "item", item.Name, "error", item.Err)
	return nil
}

// shortfall describes what a merge that ended with stop did not cover. It
// returns nil if it covered everything.
func (r *run) shortfall(stop error) *PartialError {
	if errors.Is(stop, errEnd) {
		if stop = nil; len(r.dropped) == 0 {
			return nil
		}
	}
	slices.SortFunc(r.dropped, func(a, b *ItemError) int { return a.Index - b.Index })
	return &PartialError{Covered: r.covered, Total: r.input.Len(), Dropped: r.dropped, Err: stop}
}
