package merge

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/panics"
)

const (
	// chunkTime is the work in an adapted chunk: enough to hide its overhead.
	chunkTime = time.Millisecond
	// chunkDeadline is when a worker hands back the rest of its chunk, so that
	// items which turn out slow are shared, and their results are seen.
	chunkDeadline = 20 * time.Millisecond
	// batchOverhead is charged for the bookkeeping of each batch of results.
	batchOverhead = 128
)

// A mapper is the stage that applies the caller's function, on several workers.
type mapper[T, U any] struct {
	run     *run
	in      *reader[T]
	f       func(context.Context, T) (U, error)
	ordered bool
	limit   int64

	// Guarded by run.mu.
	workers  []*worker[U]
	done     queue[U]
	next     int   // where the consumer has got to, or would have in order
	held     int64 // bytes of results not yet released, and reserved for those being made
	perItem  int64 // a guess at the size of the next result
	measured bool  // perItem comes from results
	chunk    int   // the adapted chunk size
	failures int
	failedAt int // the highest index that failed
}

type worker[U any] struct {
	scale    scale[U]
	overdue  atomic.Bool
	position atomic.Int64 // the item being mapped, or idle; exact only if the merge is watched
}

const idle = math.MaxInt64

// startMapper starts to read in at start, and to map its items.
func startMapper[T, U any](r *run, in Input[T], start int, f func(context.Context, T) (U, error), ordered bool) *mapper[T, U] {
	m := &mapper[T, U]{run: r, f: f, ordered: ordered, limit: r.opts.eighths(1), next: start, chunk: 1}
	if _, direct := in.(*indexed[T]); direct {
		m.limit = r.opts.eighths(2)
	}
	if s := newScale[U](); s.deep == nil {
		m.perItem = s.unit
	} else {
		m.perItem = cmp.Or(r.opts.ResultSize, r.opts.eighths(1)/2)
	}
	m.in = read(r, in, start, r.opts.eighths(1))
	r.mu.Lock()
	defer r.mu.Unlock()
	m.hire()
	return m
}

// hire starts one more worker.
func (m *mapper[T, U]) hire() {
	w := &worker[U]{scale: newScale[U]()}
	w.position.Store(idle)
	m.workers = append(m.workers, w)
	m.run.spawn(func() { m.work(w) })
}

func (m *mapper[T, U]) work(w *worker[U]) {
	deadline := time.AfterFunc(chunkDeadline, func() { w.overdue.Store(true) })
	defer deadline.Stop()
	for {
		in, reserved, ok := m.claim(w)
		if !ok {
			return
		}
		deadline.Reset(chunkDeadline)
		w.overdue.Store(false)
		began := time.Now()
		out := batch[U]{start: in.start}
		var failure error
		if err := m.apply(w, in.items, &out, max(reserved, m.share())); err != nil {
			failure = m.run.itemError(out.end(), err)
		}
		m.complete(w, in, out, failure, reserved, time.Since(began))
	}
}

// share is the most bytes of results that one chunk should make.
func (m *mapper[T, U]) share() int64 {
	return min(m.limit/int64(2*m.run.opts.Workers), maxBatchBytes)
}

// claim waits for a chunk, and reserves room for its results.
func (m *mapper[T, U]) claim(w *worker[U]) (in batch[T], reserved int64, ok bool) {
	r := m.run
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.stopped.Load() {
		n := min(cmp.Or(r.opts.ChunkSize, m.chunk), max(int(m.share()/max(m.perItem, w.scale.unit)), 1))
		if start, ok := m.in.peek(); !ok || !m.admits(start, int64(n)*m.perItem) {
			r.changed.Wait()
			continue
		}
		if in, _ = m.in.Poll(n); in.err != nil {
			m.pass(in.start, in.err)
			continue
		}
		reserved = int64(len(in.items)) * m.perItem
		m.held += reserved
		w.position.Store(int64(in.start))
		if len(m.workers) < r.opts.Workers {
			m.hire()
		}
		return in, reserved, true
	}
	return in, 0, false
}

// admits reports whether a chunk at start, whose results should take the given
// bytes, may begin. The one that the consumer is waiting for always may.
func (m *mapper[T, U]) admits(start int, bytes int64) bool {
	if m.failures > m.run.opts.Drop && start > m.failedAt {
		return false // the merge will have stopped before it gets there
	}
	return m.held == 0 || m.held+bytes <= m.limit || start == m.next && m.run.awaited != nil
}

// apply maps items into out until they run out, one fails, their results pass
// room bytes, or the chunk is overdue.
func (m *mapper[T, U]) apply(w *worker[U], items []T, out *batch[U], room int64) (err error) {
	results, n, bytes := make([]U, len(items)), 0, int64(0)
	defer func() { out.items, out.bytes = results[:n], bytes }()
	defer panics.Recover(&err)
	r := m.run
	for n < len(items) {
		if r.meter.watched {
			w.position.Store(int64(out.start + n))
		}
		if results[n], err = m.f(r.ctx, items[n]); err != nil {
			return err
		}
		bytes += w.scale.size(&results[n])
		n++
		if bytes >= room || w.overdue.Load() || r.stopped.Load() {
			break
		}
	}
	return nil
}

// complete queues the results of a chunk, and puts back the items not reached.
func (m *mapper[T, U]) complete(w *worker[U], in batch[T], out batch[U], failure error, reserved int64, took time.Duration) {
	n := len(out.items)
	if n < cap(out.items)/2 {
		out.items = slices.Clone(out.items) // the spare room is not charged
	}
	used := in.cut(n)
	if failure != nil {
		used.bytes += in.cut(1).bytes
	}
	clear(used.items)

	m.run.mu.Lock()
	defer m.run.mu.Unlock()
	w.position.Store(idle)
	m.held -= reserved
	m.in.Release(used.bytes)
	if len(in.items) > 0 {
		m.in.putBack(in)
	}
	if n > 0 {
		m.held += out.bytes + batchOverhead
		m.done.insert(out)
		if !m.measured {
			m.perItem, m.measured = 0, true
		}
		m.perItem = max(out.bytes/int64(n), m.perItem-m.perItem/8)
		m.chunk = nextChunk(m.chunk, n, took)
	}
	if failure != nil {
		m.pass(out.end(), failure)
	}
	m.run.changed.Broadcast()
}

// nextChunk returns the size of a chunk of chunkTime, given that n items took so
// long. It grows by steps, as the first few items may not be typical.
func nextChunk(size, n int, took time.Duration) int {
	fit := int(time.Duration(n) * chunkTime / max(took, 1))
	return max(1, min(fit, 4*size, maxBatch))
}

// pass hands an error on to the consumer, in the place of item i.
func (m *mapper[T, U]) pass(i int, err error) {
	b := batch[U]{start: i, err: err}
	if !b.isLast() {
		m.failures++
		m.failedAt = max(m.failedAt, i)
	}
	m.done.insert(b)
	m.run.changed.Broadcast()
}

func (m *mapper[T, U]) Poll(most int) (batch[U], bool) {
	if len(m.done) == 0 {
		return batch[U]{}, false
	}
	head := m.done[0]
	if head.start != m.next && (m.ordered || head.isLast()) {
		return batch[U]{}, false
	}
	if 0 < len(head.items) && len(head.items) <= most {
		m.held -= batchOverhead
	}
	b := m.done.pop(most)
	m.next += b.end() - b.start
	return b, true
}

func (m *mapper[T, U]) Release(bytes int64) { m.held -= bytes }

func (m *mapper[T, U]) Awaited() (int, string) {
	lowest := int64(idle)
	for _, w := range m.workers {
		lowest = min(lowest, w.position.Load())
	}
	if lowest == idle {
		return m.in.Awaited()
	}
	return int(lowest), stageMap
}
