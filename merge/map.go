package merge

import (
	"context"
	"errors"
	"iter"
)

// A Result is what the map function made of the item with that index.
type Result[T any] struct {
	Index int
	Value T
}

var errNoCheckpoint = errors.New("merge: Options.Checkpoint is only for Fold, Reduce, MapReduce and Concat")

// Map yields f of each item, in input order, calling f on several workers.
//
// Results wait their turn within the budget. When that is full, because an
// early item is slow or the loop is, the workers pause. Room for a result is
// reserved before it is made, by the size of those before: see [Options.ResultSize].
//
// An error is yielded once, last. It is a [*PartialError] unless the options are
// wrong. Of several failed items, the one that stops the merge is the first in
// input order, whichever failed first.
func Map[T, U any](ctx context.Context, in Input[T], f func(context.Context, T) (U, error), opts Options) iter.Seq2[U, error] {
	return func(yield func(U, error) bool) {
		if err := mapEach(ctx, in, f, opts, true, func(_ int, u U) bool { return yield(u, nil) }); err != nil {
			var zero U
			yield(zero, err)
		}
	}
}

// MapUnordered is [Map], but it yields results as they are made, so that a slow
// item holds up no other. Their order, and which failure stops the merge,
// depend on timing.
func MapUnordered[T, U any](ctx context.Context, in Input[T], f func(context.Context, T) (U, error), opts Options) iter.Seq2[Result[U], error] {
	return func(yield func(Result[U], error) bool) {
		if err := mapEach(ctx, in, f, opts, false, func(i int, u U) bool { return yield(Result[U]{i, u}, nil) }); err != nil {
			yield(Result[U]{}, err)
		}
	}
}

// mapEach returns nil once visit has had every result, or has returned false.
func mapEach[T, U any](ctx context.Context, in Input[T], f func(context.Context, T) (U, error), opts Options, ordered bool, visit func(int, U) bool) error {
	if opts.Checkpoint != "" {
		return errNoCheckpoint
	}
	r, err := begin(ctx, in, opts)
	if err != nil {
		return err
	}
	defer r.close()
	src := startMapper(r, in, 0, f, ordered)
	for {
		b := receive(r, src, maxBatch)
		if b.err != nil {
			if stop := r.drop(b.err); stop != nil {
				return asError(r.shortfall(stop))
			}
			continue
		}
		n := 0
		for ; n < len(b.items) && !r.stopped.Load(); n++ {
			r.meter.at(b.start + n)
			if !visit(b.start+n, b.items[n]) {
				return nil
			}
			r.meter.step()
		}
		r.cover(b.start, n)
		r.meter.advance(0, b.bytes)
		release(r, src, b)
	}
}

// asError keeps a nil pointer from becoming an error that is not nil.
func asError(partial *PartialError) error {
	if partial == nil {
		return nil
	}
	return partial
}
