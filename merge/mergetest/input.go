package mergetest

import (
	"context"
	"iter"
	"sync"

	"github.com/millrace/millrace/merge"
)

// An Input is a [merge.Input] of fixed items, with faults. It is safe for
// concurrent use, and faults may be added while it is being read.
type Input[T any] struct {
	merge.Input[T] // gives ID, Len and Describe

	mu     sync.Mutex
	faults map[int]fault
	reads  int
}

type fault struct {
	failure, breakage error
	released          chan struct{}
}

// NewInput returns an input of the given items. Its ID is that of [merge.Slice],
// and as there, a merge is handed the items themselves and not copies.
func NewInput[T any](items ...T) *Input[T] {
	return &Input[T]{Input: merge.Slice(items), faults: map[int]fault{}}
}

// Fail makes item i a failed item, every time that it is read.
func (in *Input[T]) Fail(i int, cause error) {
	in.change(i, func(f *fault) { f.failure = cause })
}

// Break ends the input with err, once, when item i is next reached, as the loss
// of its storage would. A later read gets past it.
func (in *Input[T]) Break(i int, err error) {
	in.change(i, func(f *fault) { f.breakage = err })
}

// Stall holds item i back until release is called.
func (in *Input[T]) Stall(i int) (release func()) {
	released := make(chan struct{})
	in.change(i, func(f *fault) { f.released = released })
	return sync.OnceFunc(func() { close(released) })
}

// Reads returns how many items have been yielded, by all calls of From.
func (in *Input[T]) Reads() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.reads
}

// From implements [merge.Input].
func (in *Input[T]) From(ctx context.Context, start int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		i := start
		for item := range in.Input.From(ctx, start) {
			failure, end := in.reach(ctx, i)
			if end != nil {
				yield(zero, end)
				return
			}
			if failure != nil {
				name, _ := in.Describe(i)
				item, failure = zero, &merge.ItemError{Index: i, Name: name, Err: failure}
			}
			if !yield(item, failure) {
				return
			}
			i++
		}
	}
}

// reach acts out the faults of item i.
func (in *Input[T]) reach(ctx context.Context, i int) (failure, end error) {
	in.mu.Lock()
	released := in.faults[i].released
	in.mu.Unlock()
	if released != nil {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	f := in.faults[i]
	if end = f.breakage; end != nil {
		f.breakage = nil
		in.faults[i] = f
		return nil, end
	}
	in.reads++
	return f.failure, nil
}

func (in *Input[T]) change(i int, edit func(*fault)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f := in.faults[i]
	edit(&f)
	in.faults[i] = f
}
