package ingest

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
)

// A Source is a dataset in one format. It knows nothing of order, ranks or batches.
// For files of your own, package recordfile makes one from a function that splits them.
type Source[T any] interface {
	// Parts lists the dataset, in the same order on every machine. The caller
	// does not modify the slice.
	Parts() []Part

	// Read yields the records of Parts()[part] in order, starting with the one
	// at index from. It is safe to call concurrently, also for the same part.
	//
	// Yielding a [*RecordError] stands for exactly one record, and reading goes
	// on. Any other error is the last thing yielded, and loses the rest of the
	// part. A bad record before from is not reported.
	//
	// A value may point into any buffer from pool that Read has not yet released
	// when it yields the value. Whatever else it points to must never change
	// afterwards, for the loader keeps values without copying them.
	Read(ctx context.Context, part int, from int64, pool *Pool) iter.Seq2[Record[T], error]
}

// A Counter is a [Source] that can count a part's records faster than it can
// read them. Count must agree with Read, bad records included. If it fails, the
// loader counts by reading.
type Counter interface {
	Count(ctx context.Context, part int) (int64, error)
}

// Unknown stands for a count or size that a format does not state.
const Unknown = -1

// A Part is a piece of a dataset that is read from front to back: a file, a row
// group or a shard.
type Part struct {
	// Name is unique in the dataset and does not depend on where it is mounted.
	Name string
	// Version changes when the content does, as far as the listing can tell. It
	// should be the same for every copy of the dataset, and may be empty.
	Version string
	// Records is the number of records, or [Unknown]. Zero is taken for unknown,
	// so a part whose count was left out is read all the same.
	Records int64
	// Bytes is the size in storage, or [Unknown].
	Bytes int64
	// Memory estimates what one Read of the part holds at a time when that is
	// much more than a record: its largest pages, or a decompressed shard. The
	// loader opens fewer such parts at once. Zero means a megabyte or less.
	Memory int64
}

// listParts returns the parts of src, with each count of zero made [Unknown].
func listParts[T any](src Source[T]) []Part {
	parts := src.Parts()
	if slices.ContainsFunc(parts, func(p Part) bool { return p.Records == 0 }) {
		parts = slices.Clone(parts)
		for i := range parts {
			parts[i].Records = cmp.Or(parts[i].Records, Unknown)
		}
	}
	return parts
}

// A Record is one example of a dataset.
type Record[T any] struct {
	Value T
	// Size is about how many bytes Value points to, not counting T itself. It
	// counts against the window and the budget, and must be the same whenever the
	// record is read. If it is zero the loader measures all that Value points to,
	// by reflection, so set it if records are tiny or share something large.
	Size int64
}

// Records yields every value of src in listing order, on the caller's
// goroutine. Values stay valid for ever. It goes on after a [*RecordError], and
// with the next part after a [*PartError].
func Records[T any](ctx context.Context, src Source[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for i, part := range src.Parts() {
			var index int64
			for record, err := range src.Read(ctx, i, 0, nil) {
				if ctx.Err() != nil {
					break
				}
				if err != nil {
					err = locate(err, part, index)
				}
				if !yield(record.Value, err) {
					return
				}
				index++
			}
			if ctx.Err() != nil { // Read may have ended without saying so
				var none T
				yield(none, context.Cause(ctx))
				return
			}
		}
	}
}

// locate turns an error that Read yielded at index into one that names the place.
func locate(err error, part Part, index int64) error {
	if bad, ok := errors.AsType[*RecordError](err); ok {
		return &RecordError{Part: part.Name, Index: index, Err: bad.Err}
	}
	return &PartError{Part: part.Name, Index: index, Err: err}
}
