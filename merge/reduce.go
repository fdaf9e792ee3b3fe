package merge

import (
	"context"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/panics"
)

// Reduce combines all items into one, on several workers. It returns [ErrEmpty]
// if there are none.
//
// combine must be associative; it need not be commutative, as a always comes
// before b in the input. It owns both arguments, and may change and return
// either. Items are combined in a fixed tree (0 with 1, 2 with 3, then those two
// results, and so on), so even an operation that is only nearly associative,
// like adding floats, gives the same bits every time.
//
// Beside the items read ahead, Reduce holds one partial result for each level of
// the tree. If those outgrow their share of the budget they are spilled,
// provided that T can be stored (see the package comment).
//
// An error from combine ends the merge with no partial result.
func Reduce[T any](ctx context.Context, in Input[T], combine func(a, b T) (T, error), opts Options) (T, error) {
	return reduce(ctx, in, "Reduce", combine, opts, func(r *run, start int) source[T] {
		return readFrom(r, in)(start)
	})
}

// MapReduce is [Reduce] over the results of [Map]. An item on which f fails or
// panics is a failed item.
func MapReduce[T, U any](ctx context.Context, in Input[T], f func(context.Context, T) (U, error), combine func(a, b U) (U, error), opts Options) (U, error) {
	return reduce(ctx, in, "MapReduce", combine, opts, func(r *run, start int) source[U] {
		return startMapper(r, in, start, f, true)
	})
}

func reduce[T any](ctx context.Context, in description, name string, combine func(a, b T) (T, error), opts Options, open func(*run, int) source[T]) (T, error) {
	r, err := begin(ctx, in, opts)
	if err != nil {
		var zero T
		return zero, err
	}
	defer r.close()
	t := &reducer[T]{name: name, tree: tree[T]{run: r, combine: combine, scale: newScale[T]()}, cost: roundTime}
	defer t.close()
	value, err := accumulate(r, t, func(start int) source[T] { return open(r, start) })
	if err == nil && len(r.covered) == 0 {
		err = ErrEmpty
	}
	return value, err
}

const (
	// roundTime is about how long a reducer works before it reports progress
	// and lets a checkpoint be taken.
	roundTime = 10 * time.Millisecond
	// worthSharing is the least work that repays starting goroutines.
	worthSharing = 100 * time.Microsecond
)

// A reducer feeds a tree with whole subtrees, each of which it reduces in parallel.
type reducer[T any] struct {
	tree[T]
	name string
	cost time.Duration // of one combine, lately
}

func (t *reducer[T]) Kind() string { return t.name }

// Appetite is enough to keep every worker busy for most of a subtree's levels. It
// ends where such a subtree does, or one short batch would split all that follow.
func (t *reducer[T]) Appetite() int {
	want := max(32*t.run.opts.Workers-1, min(int(roundTime/t.cost), maxBatch))
	most := max(1, min(int64(want), t.run.opts.eighths(1)/t.scale.unit))
	size := 1 << (bits.Len64(uint64(most)) - 1)
	return size - t.end()%size
}

// Add takes in subtrees, each the largest that can start where the last ended.
func (t *reducer[T]) Add(start int, items []T) (n int, err error) {
	items = items[:min(len(items), t.Appetite())]
	began := time.Now()
	for n < len(items) && !t.run.due.Load() || n == 0 {
		level := min(bits.TrailingZeros(uint(start+n)), bits.Len(uint(len(items)-n))-1)
		size := 1 << level
		t.run.meter.at(start + n)
		if err := t.collapse(start+n, items[n:n+size]); err != nil || t.run.interruption() != nil {
			return n, err
		}
		if err := t.push(node[T]{shape: shape{Start: start + n, Level: level}, value: items[n]}); err != nil {
			return n, err
		}
		clear(items[n : n+1])
		t.run.meter.advance(size, 0)
		n += size
	}
	if n > 1 {
		t.cost = max(time.Since(began)/time.Duration(n-1), 1)
	}
	return n, t.shed()
}

// collapse leaves in items[0] the reduction of items, whose number is a power
// of two. It gives up, with no error, if the merge is stopped.
func (t *reducer[T]) collapse(start int, items []T) error {
	workers := t.run.opts.Workers
	if workers == 1 || t.cost*time.Duration(len(items)) < worthSharing {
		return t.collapsePiece(start, items, 1)
	}
	// First come a few pieces for each worker, then each level above them.
	width := max(2, len(items)>>bits.Len(uint(4*workers-1)))
	for stride := 1; width <= len(items); stride, width = width, 2*width {
		err := t.share(len(items)/width, func(i int) error {
			return t.collapsePiece(start+i*width, items[i*width:][:width], stride)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// collapsePiece combines the values that lie stride apart in items, level by
// level, into items[0].
func (t *reducer[T]) collapsePiece(start int, items []T, stride int) (err error) {
	i := 0
	defer func() {
		if err != nil {
			err = combineError(Span{start + i, start + i + 2*stride}, err)
		}
	}()
	defer panics.Recover(&err)
	var zero T
	for ; stride < len(items); stride *= 2 {
		for i = 0; i < len(items); i += 2 * stride {
			if t.run.stopped.Load() {
				return nil
			}
			if items[i], err = t.combine(items[i], items[i+stride]); err != nil {
				return err
			}
			items[i+stride] = zero
		}
	}
	t.run.meter.beats.Add(1)
	return nil
}

// share runs tasks 0 to n-1 on the workers, and returns the error of the lowest that failed.
func (t *reducer[T]) share(n int, task func(int) error) error {
	var (
		next    atomic.Int64
		helpers sync.WaitGroup
		errs    = make([]error, n)
	)
	work := func() {
		for i := int(next.Add(1)) - 1; i < n && t.run.ctx.Err() == nil; i = int(next.Add(1)) - 1 {
			if errs[i] = task(i); errs[i] != nil {
				next.Store(int64(n))
			}
		}
	}
	for range min(n, t.run.opts.Workers) - 1 {
		helpers.Go(func() { t.run.guard(work) })
	}
	work()
	helpers.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func combineError(items Span, err error) error {
	return fmt.Errorf("combining items %d to %d: %w", items.Start, items.End-1, err)
}
