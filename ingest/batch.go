package ingest

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/panics"
)

// A Batch is what the consumer receives. Data, and all that it points to, stays
// valid until Release is called, however long that takes.
type Batch[B any] struct {
	Data B
	// Len is the number of records in Data. It is below the batch size, even
	// zero, at the end of an epoch and where records were dropped.
	Len int

	lender lender
	turn   uint64
}

// A lender takes back the memory of a batch, unless that turn of it is over.
type lender interface{ takeBack(turn uint64) }

// NewBatch returns a batch whose Release calls release once. It is for code
// that stands in for a loader.
func NewBatch[B any](data B, n int, release func()) Batch[B] {
	return Batch[B]{Data: data, Len: n, lender: releaser(sync.OnceFunc(release))}
}

type releaser func()

func (r releaser) takeBack(uint64) { r() }

// Release lets the loader use the batch's memory again; without it, that is
// left to the garbage collector. It may be called from any goroutine, after the
// epoch, and more than once.
func (b Batch[B]) Release() {
	if b.lender != nil {
		b.lender.takeBack(b.turn)
	}
}

// A lease is the memory of a batch, which goes round between loader and consumer.
type lease[T, B any] struct {
	engine *engine[T, B]
	data   B
	turn   atomic.Uint64

	pieces []piece[T]
	slots  int32 // dealt
	end    mark
	bytes  atomic.Int64

	mu     sync.Mutex
	failed []failure
}

// A failure is a slot that could not be filled.
type failure struct {
	slot int
	err  error
}

func (e *engine[T, B]) newLease() *lease[T, B] {
	if len(e.unused) > 0 {
		l := &lease[T, B]{engine: e, data: e.unused[0]}
		e.unused = slices.Delete(e.unused, 0, 1)
		return l
	}
	l := e.spareLeases.get()
	if l == nil {
		data, _ := e.batcher.New(e.opts.BatchSize)
		return &lease[T, B]{engine: e, data: data}
	}
	l.pieces, l.slots, l.failed = l.pieces[:0], 0, nil
	l.bytes.Store(0)
	return l
}

func (l *lease[T, B]) fail(slot int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = append(l.failed, failure{slot, err})
}

// handOver takes the batch out of the budget. l.failed must be sorted.
func (l *lease[T, B]) handOver() (Batch[B], error) {
	batch := Batch[B]{Data: l.data, Len: int(l.slots) - len(l.failed), lender: l, turn: l.turn.Load()}
	l.settle(budgeted)
	if batch.Len == l.engine.opts.BatchSize {
		return batch, nil
	}
	var err error
	batch.Data, err = l.shorten()
	return batch, err
}

func (l *lease[T, B]) shorten() (data B, err error) {
	defer panics.Recover(&err)
	slots := make([]int, 0, l.slots)
	for slot := range int(l.slots) {
		if _, bad := slices.BinarySearchFunc(l.failed, slot, func(f failure, slot int) int { return f.slot - slot }); !bad {
			slots = append(slots, slot)
		}
	}
	return l.engine.batcher.Keep(l.data, slots), nil
}

func (l *lease[T, B]) takeBack(turn uint64) {
	if l.turn.CompareAndSwap(turn, turn+1) {
		l.settle(kept)
		l.engine.spareLeases.put(l)
	}
}

// settle gives up a claim of the batch's records, unless the workers have.
func (l *lease[T, B]) settle(c claim) {
	if !l.engine.copies {
		l.engine.settle(c, l.pieces...)
	}
}

// A mark is the position after a batch, in a form that costs nothing to note.
type mark struct {
	done bool

	window *position // with drawn, under a window
	drawn  int

	cursor    // otherwise
	spanEnded bool
}

func (m mark) position() position {
	switch {
	case m.done:
		return position{Done: true}
	case m.window != nil:
		p, mix := *m.window, *m.window.Mix
		mix.Drawn, p.Mix = m.drawn, &mix
		return p
	case m.spanEnded:
		return position{Next: m.Span + 1}
	default:
		return position{Open: []cursor{m.cursor}, Next: m.Span + 1}
	}
}
