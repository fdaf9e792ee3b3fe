package ingest

import (
	"context"
	"reflect"
)

// A Batcher builds batches of type B from records of type T. It may also be a
// [Preparer] and a [Copier].
type Batcher[T, B any] interface {
	// New makes a batch of n slots and says how many bytes it holds. The loader
	// always asks for the full batch size, and fills a released batch again as
	// it is, in this epoch or a later one.
	New(n int) (batch B, bytes int64)

	// Put fills one slot. It is called concurrently, for different slots. An
	// error makes the record a bad one.
	Put(ctx context.Context, batch B, slot int, key Key, value T) error

	// Keep is called when only some slots were filled: after drops, and at the
	// end of an epoch. It moves those slots (ascending, possibly none) to the
	// front and returns a shorter view of them. The batch itself must stay
	// usable at its full size, since that is what the loader fills again.
	Keep(batch B, slots []int) B
}

// A Preparer is a [Batcher] that wants to know the dataset's size. NewLoader
// calls Prepare once, before any other method, and returns its error.
type Preparer interface {
	Prepare(Dataset) error
}

// A Copier is a [Batcher] that can promise that a batch does not point into the
// values put into it. The loader then reuses a record's memory as soon as Put
// returns, and not only when the batch is released.
type Copier interface {
	Copies() bool
}

// Dataset is the size of what a loader reads, over all ranks.
type Dataset struct {
	Parts   int
	Records int64 // or [Unknown]
	Bytes   int64 // in storage, or [Unknown]
	Ranks   int
}

// A Key identifies a record, and seeds whatever is random about it.
type Key struct {
	Part  int   // index into the source's Parts; the same in every epoch
	Index int64 // position in that part, from 0; the same in every epoch
	// Seed is well mixed, and depends on the loader's seed, the epoch, Part and
	// Index alone.
	Seed uint64
}

// Map returns a batcher that passes each value through f on its way to next.
// The loader's workers call f concurrently, after the shuffle. Its result may
// point into its argument, but f must keep neither.
func Map[T, U, B any](f func(context.Context, Key, T) (U, error), next Batcher[U, B]) Batcher[T, B] {
	return mapper[T, U, B]{f, next}
}

type mapper[T, U, B any] struct {
	f    func(context.Context, Key, T) (U, error)
	next Batcher[U, B]
}

func (m mapper[T, U, B]) New(n int) (B, int64)        { return m.next.New(n) }
func (m mapper[T, U, B]) Keep(batch B, slots []int) B { return m.next.Keep(batch, slots) }
func (m mapper[T, U, B]) Prepare(d Dataset) error     { return prepare(m.next, d) }
func (m mapper[T, U, B]) Copies() bool                { return copies(m.next) }

func (m mapper[T, U, B]) Put(ctx context.Context, batch B, slot int, key Key, value T) error {
	mapped, err := m.f(ctx, key, value)
	if err != nil {
		return err
	}
	return m.next.Put(ctx, batch, slot, key, mapped)
}

func prepare(batcher any, d Dataset) error {
	if p, ok := batcher.(Preparer); ok {
		return p.Prepare(d)
	}
	return nil
}

func copies(batcher any) bool {
	c, ok := batcher.(Copier)
	return ok && c.Copies()
}

// Slices returns a batcher whose batches are slices of the values as they are.
// The values, and all that they point to, stay valid until the batch is released.
func Slices[T any]() Batcher[T, []T] { return slicer[T]{} }

type slicer[T any] struct{}

func (slicer[T]) New(n int) ([]T, int64) {
	return make([]T, n), int64(n) * int64(reflect.TypeFor[T]().Size())
}

func (slicer[T]) Put(_ context.Context, batch []T, slot int, _ Key, value T) error {
	batch[slot] = value
	return nil
}

func (slicer[T]) Keep(batch []T, slots []int) []T {
	for to, from := range slots {
		batch[to] = batch[from]
	}
	clear(batch[len(slots):])
	return batch[:len(slots)]
}
