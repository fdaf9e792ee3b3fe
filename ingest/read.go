package ingest

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"
)

// A run is some consecutive records of a span. Records travel in runs, so that
// a channel or a lock is paid for by thousands of small ones.
type run[T any] struct {
	extent
	loans
	part    int
	done    *mask
	keys    random      // seeds the part's records
	mean    int64       // weight of a record
	records []Record[T] // one for each index, if only to keep its place
	errs    []error     // by record; ends at the last that could not be read

	nextFree *run[T]
}

// reset empties a run that nothing points into any more.
func (r *run[T]) reset() {
	clear(r.records)
	clear(r.own)
	clear(r.shared)
	r.records, r.own, r.shared, r.errs, r.nextFree = r.records[:0], r.own[:0], r.shared[:0], nil, nil
}

// An errand is a span for a feed to read.
type errand struct {
	cursor
	// cuts are the runs that came of this span before a resume. Making the same
	// ones again keeps the order even if reading now fails somewhere else.
	cuts []extent
}

// A feed reads one span after another on a goroutine of its own.
type feed[T, B any] struct {
	*pipeline[T, B]
	errands chan errand
	runs    chan *run[T]
	taken   int64 // runs, by the sequencer

	pool    Pool
	measure func(*T) int64 // for a record that states no size; nil if T points to nothing
	errand
	span      span
	run       *run[T]
	live      int32 // records in run that are not masked
	pointedTo int64 // the sum of their sizes
	stop      int64 // the index at which run is full
	quota     int64 // or the weight
	since     time.Time
}

func (f *feed[T, B]) serve(ctx context.Context) error {
	for f.errand = range f.errands {
		if err := f.read(ctx); err != nil {
			return err
		}
	}
	return nil
}

// read sends the runs of the errand. Records that are lost keep their places
// where the count is known, so that the ranks stay in step.
func (f *feed[T, B]) read(ctx context.Context) error {
	f.span = f.plan.spans[f.Span]
	need := f.span.to
	if n := len(f.cuts); n > 0 {
		need = max(need, f.cuts[n-1].To)
		if f.cuts[n-1].Last {
			f.span.to = need
		}
	}
	if err := f.begin(); err != nil {
		return err
	}

	lost, err := f.pull(ctx)
	f.pool.releaseAll()
	if err != nil {
		return err
	}
	if lost == nil && f.Index < need {
		cause := fmt.Errorf("expected %d records or more: %w", need, io.ErrUnexpectedEOF)
		lost = &PartError{Part: f.parts[f.span.part].Name, Index: f.Index, Err: cause}
	}
	if lost != nil {
		f.span.to = max(need, f.Index+1)
		for f.Index < f.span.to {
			if err := f.add(ctx, Record[T]{}, lost); err != nil {
				return err
			}
		}
	}
	if len(f.cuts) > 1 { // the last run was empty
		if err := f.cut(ctx); err != nil {
			return err
		}
	}
	return f.send(ctx, true)
}

// pull takes records from the source. lost is the error that cut the part
// short, and err one that ends the epoch.
func (f *feed[T, B]) pull(ctx context.Context) (lost, err error) {
	if f.Index == f.span.to {
		return nil, nil
	}
	part := f.parts[f.span.part]
	// A span that reaches the end of its part reads on, to see that it is the end.
	whole := f.span.to == f.plan.records(f.span.part, part)
	for record, err := range f.source.Read(ctx, f.span.part, f.Index, &f.pool) {
		if err != nil {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			err = locate(err, part, f.Index)
			if _, ok := err.(*PartError); ok { //nolint:errorlint // locate does not wrap it
				if f.Index == f.span.to {
					return nil, err
				}
				return err, nil
			}
		}
		if f.Index == f.span.to {
			return nil, fmt.Errorf("ingest: %s has more than the %d records listed or counted: %w", part.Name, f.Index, ErrChanged)
		}
		if err := f.add(ctx, record, err); err != nil {
			return nil, err
		}
		if !whole && f.Index == f.span.to {
			break
		}
	}
	return nil, ctx.Err()
}

// add appends a record, or the reason why there is none, and sends the run if
// that fills it.
func (f *feed[T, B]) add(ctx context.Context, record Record[T], bad error) error {
	r := f.run
	switch {
	case r.done.has(f.Index):
		r.records = append(r.records, Record[T]{})
	case bad != nil:
		r.errs = append(append(r.errs, make([]error, len(r.records)-len(r.errs))...), bad)
		r.records = append(r.records, Record[T]{})
		f.live++
	default:
		r.records = append(r.records, record)
		if record.Size <= 0 && f.measure != nil {
			added := &r.records[len(r.records)-1] // so that record stays off the heap
			record.Size = f.measure(&added.Value)
			added.Size = record.Size
		}
		f.pool.valued = f.pool.records
		f.pointedTo += record.Size
		f.live++
	}
	f.pool.records++
	f.Index++
	full := f.Index == f.stop || f.pointedTo+int64(len(r.records))*f.inline >= f.quota
	if full && f.Index != f.span.to {
		return f.cut(ctx)
	}
	return nil
}

func (f *feed[T, B]) cut(ctx context.Context) error {
	if err := f.send(ctx, false); err != nil {
		return err
	}
	return f.begin()
}

// begin starts a run at the present index, once the budget has room.
func (f *feed[T, B]) begin() error {
	r := f.spareRuns.get()
	if r == nil {
		r = new(run[T])
	}
	r.extent, r.part, r.done = extent{Span: f.Span, From: f.Index}, f.span.part, f.span.done
	r.keys = f.plan.keys.fork(int64(r.part))
	f.run, f.live, f.pointedTo, f.since = r, 0, 0, time.Now()
	f.pool.begin(&r.loans)

	f.stop, f.quota = f.Index+maxRun, f.plan.quota
	if len(f.cuts) > 0 {
		f.stop, f.quota = f.cuts[0].To, math.MaxInt64
	} else if sent := f.pool.sent; !f.size.mixed && sent < runBits {
		// The first batch should not wait for thousands of records from a slow source.
		f.stop = f.Index + min(int64(f.opts.BatchSize)<<sent, maxRun)
	}
	return f.bank.pace(&f.pool)
}

func (f *feed[T, B]) send(ctx context.Context, last bool) error {
	r := f.run
	inline := int64(len(r.records)) * f.inline
	r.To, r.Weight, r.Last = f.Index, inline+f.pointedTo, last
	r.mean = r.Weight / int64(max(f.live, 1))
	if len(f.cuts) > 0 {
		r.Weight, f.cuts = f.cuts[0].Weight, f.cuts[1:]
	}
	// The sequencer holds one claim more, so that the run outlives its look at it.
	f.pool.end(f.live+1, inline, f.pointedTo)
	f.meter.read.Add(int64(time.Since(f.since) - f.pool.waited))
	if !send(ctx, f.runs, r) {
		return ctx.Err()
	}
	return nil
}

// send and receive try the channel alone first, which is much cheaper than a
// select with two cases. They report false if ctx ends while they block.
func send[E any](ctx context.Context, ch chan<- E, e E) bool {
	select {
	case ch <- e:
		return ctx.Err() == nil
	default:
	}
	select {
	case ch <- e:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive[E any](ctx context.Context, ch <-chan E) (e E, ok bool) {
	select {
	case e, ok = <-ch:
		return e, ok
	default:
	}
	select {
	case e, ok = <-ch:
		return e, ok
	case <-ctx.Done():
		return e, false
	}
}
