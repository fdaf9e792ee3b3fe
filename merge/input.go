package merge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/codec"
)

// An Input is a sequence of items, numbered from 0. A *cluster.Job is one.
type Input[T any] interface {
	// ID names the content, in any process: a checkpoint belongs to one ID. An
	// input whose ID is empty cannot be checkpointed.
	ID() string

	// Len returns the number of items, or -1 if that is unknown.
	Len() int

	// From yields once for each index from start on, and returns soon after ctx
	// ends. An error with the method Item() int, such as an [*ItemError], stands
	// for one failed item; any other ends the merge. The merge reads ahead, so
	// an item's memory must not be reused once it has been yielded.
	From(ctx context.Context, start int) iter.Seq2[T, error]

	// Describe returns the name of item i for errors and stall reports, and its
	// size, or 0 if unknown. It is called while From is running, or blocked.
	Describe(i int) (name string, bytes int64)
}

// numbered describes items by their indexes.
type numbered struct{}

func (numbered) Describe(i int) (string, int64) { return fmt.Sprintf("item %d", i), 0 }

// An indexed input has every item at hand, so it needs no goroutine to read it.
type indexed[T any] struct {
	numbered
	id   func() string
	n    int
	fill func(dst []T, start int)
}

func (in *indexed[T]) ID() string { return in.id() }
func (in *indexed[T]) Len() int   { return in.n }

func (in *indexed[T]) From(_ context.Context, start int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		item := make([]T, 1)
		for i := start; i < in.n; i++ {
			if in.fill(item, i); !yield(item[0], nil) {
				return
			}
		}
	}
}

// Slice returns the items as an input. Its ID is a hash of their values,
// computed only for a checkpoint.
func Slice[T any](items []T) Input[T] {
	return &indexed[T]{
		id:   func() string { return fingerprint(items) },
		n:    len(items),
		fill: func(dst []T, start int) { copy(dst, items[start:]) },
	}
}

// fingerprint returns a hash of items, or "" if they cannot be encoded.
func fingerprint[T any](items []T) string {
	c, err := codec.For[T]()
	if err != nil {
		return ""
	}
	hash := sha256.New()
	hash.Write([]byte(c.Schema()))
	var buf []byte
	for i := range items {
		if buf, err = c.Append(buf[:0], &items[i]); err != nil {
			return ""
		}
		hash.Write(buf)
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

// Range returns the integers from start up to, but not including, end.
func Range(start, end int) Input[int] {
	return &indexed[int]{
		id: func() string { return fmt.Sprintf("range %d to %d", start, end) },
		n:  rangeLen(start, end),
		fill: func(dst []int, first int) {
			for i := range dst {
				dst[i] = start + first + i
			}
		},
	}
}

// Spans cuts the integers from start up to end into spans of the given size;
// the last may be shorter. It panics if size is less than 1.
func Spans(start, end, size int) Input[Span] {
	return &indexed[Span]{
		id: func() string { return fmt.Sprintf("range %d to %d by %d", start, end, size) },
		n:  countChunks(rangeLen(start, end), size),
		fill: func(dst []Span, first int) {
			for i := range dst {
				from := start + (first+i)*size
				dst[i] = Span{from, from + min(size, end-from)}
			}
		},
	}
}

func rangeLen(start, end int) int {
	n := max(start, end) - start
	if n < 0 {
		panic("merge: range has more integers than an int can count")
	}
	return n
}

// countChunks returns how many chunks n items make, or -1 if n is.
func countChunks(n, size int) int {
	if size < 1 {
		panic("merge: chunk size is less than 1")
	}
	if n <= 0 {
		return n
	}
	return (n-1)/size + 1
}

// Seq returns an iterator as an input, which cannot be checkpointed. A merge
// that is cancelled waits for the iterator to yield or return, so one that can
// block should watch the same context.
func Seq[T any](items iter.Seq[T]) Input[T] {
	return Seq2(func(yield func(T, error) bool) {
		items(func(item T) bool { return yield(item, nil) })
	})
}

// Seq2 is [Seq] for an iterator that can fail. [Input.From] says what its errors mean.
func Seq2[T any](items iter.Seq2[T, error]) Input[T] { return stream[T]{items: items} }

type stream[T any] struct {
	numbered
	items iter.Seq2[T, error]
}

func (stream[T]) ID() string { return "" }
func (stream[T]) Len() int   { return -1 }

func (s stream[T]) From(_ context.Context, start int) iter.Seq2[T, error] {
	if start == 0 {
		return s.items
	}
	return func(yield func(T, error) bool) {
		i := 0
		s.items(func(item T, err error) bool {
			i++
			return i <= start && (err == nil || isFailedItem(err)) || yield(item, err)
		})
	}
}

// Chunks cuts an input into slices of the given size; the last may be shorter.
// A chunk fails as a whole if one of its items does. Chunks panics if size is
// less than 1.
func Chunks[T any](in Input[T], size int) Input[[]T] {
	return chunks[T]{in: in, size: size, n: countChunks(in.Len(), size)}
}

type chunks[T any] struct {
	in      Input[T]
	size, n int
}

func (c chunks[T]) Len() int { return c.n }

func (c chunks[T]) ID() string {
	if id := c.in.ID(); id != "" {
		return fmt.Sprintf("%s in chunks of %d", id, c.size)
	}
	return ""
}

func (c chunks[T]) Describe(i int) (string, int64) {
	first, _ := c.in.Describe(i * c.size)
	return fmt.Sprintf("chunk %d (from %s)", i, first), 0
}

func (c chunks[T]) From(ctx context.Context, start int) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		if c.n >= 0 && start >= c.n {
			return
		}
		var chunk []T
		var failure error
		for item, err := range c.in.From(ctx, start*c.size) {
			if err != nil && !isFailedItem(err) {
				yield(nil, err)
				return
			}
			if failure == nil {
				failure = err
			}
			if chunk = append(chunk, item); len(chunk) == c.size {
				if !yield(chunk, failure) {
					return
				}
				chunk, failure = nil, nil
			}
		}
		if len(chunk) > 0 && ctx.Err() == nil { // a cancelled input may have stopped mid-chunk
			yield(chunk, failure)
		}
	}
}
