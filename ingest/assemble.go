package ingest

import (
	"context"
	"sync/atomic"
)

// A piece is some consecutive records of a run, bound for consecutive slots.
type piece[T any] struct {
	run         *run[T]
	at, n, slot int32
}

// A portion is some of the pieces of a batch.
type portion[T, B any] struct {
	lease  *lease[T, B]
	pieces []piece[T]
}

// A job is what the consumer waits for: one batch that many workers fill, or,
// when records take nanoseconds, many batches that one worker fills.
type job[T, B any] struct {
	leases   []*lease[T, B]
	portions []portion[T, B]
	pending  atomic.Int32  // tasks, and one until the assembler has sealed it
	done     chan struct{} // gets a value when pending reaches zero
}

func (j *job[T, B]) finish() {
	if j.pending.Add(-1) == 0 {
		j.done <- struct{}{}
	}
}

// A task is what a worker takes at a time.
type task[T, B any] struct {
	job      *job[T, B]
	portions []portion[T, B]
	records  int32
}

// An assembler deals records into batches, and those into jobs and tasks. How
// it groups them depends on timing, and changes no batch. Its methods report
// false when no more records are wanted.
type assembler[T, B any] struct {
	*pipeline[T, B]
	made int64 // batches

	// Under a window: the stage being drawn, and how far.
	window *position
	drawn  int

	job        *job[T, B]
	grain      int32 // records in a task of this job
	jobRecords int32
	jobBytes   int64
	lease      *lease[T, B]

	// What has not been dispatched: from these indexes, so many records and bytes.
	portion, piece int
	records        int32
	bytes          int64
}

func (a *assembler[T, B]) complete() bool { return a.made == a.plan.batches }

// add deals n records of r, from at.
func (a *assembler[T, B]) add(ctx context.Context, r *run[T], at, n int32) bool {
	for n > 0 {
		if a.lease == nil && !a.startBatch(ctx) {
			return false
		}
		l, take := a.lease, min(n, a.room())
		l.pieces = append(l.pieces, piece[T]{r, at, take, l.slots})
		at, n = at+take, n-take
		next := r.From + int64(at)
		if !a.dealt(ctx, take, r.mean*int64(take), mark{cursor: cursor{r.Span, next}, spanEnded: r.Last && next == r.To}) {
			return false
		}
	}
	return true
}

// addDrawn deals the records that are left of a window's stage.
func (a *assembler[T, B]) addDrawn(ctx context.Context, runs *[ring]*run[T], due []ticket) bool {
	for len(due) > 0 {
		if a.lease == nil && !a.startBatch(ctx) {
			return false
		}
		var take int32
		var bytes int64
		pieces, slot := a.lease.pieces, a.lease.slots
		for most := min(int32(len(due)), a.room()); take < most && a.bytes+bytes < jobBytes; take++ {
			r := runs[due[take].run()]
			pieces = append(pieces, piece[T]{r, due[take].at(), 1, slot + take})
			bytes += r.mean
		}
		a.lease.pieces, due = pieces, due[take:]
		a.drawn += int(take)
		if !a.dealt(ctx, take, bytes, mark{window: a.window, drawn: a.drawn}) {
			return false
		}
	}
	return true
}

// room returns how many more records fit in both the batch and the task in hand.
func (a *assembler[T, B]) room() int32 {
	return min(int32(a.opts.BatchSize)-a.lease.slots, a.grain-a.records)
}

// dealt counts the pieces just added, which end at a mark, and passes on what they fill.
func (a *assembler[T, B]) dealt(ctx context.Context, records int32, bytes int64, end mark) bool {
	a.lease.slots += records
	a.records += records
	a.bytes += bytes
	if a.lease.slots == int32(a.opts.BatchSize) && (!a.endBatch(ctx, end) || a.complete() && a.opts.DropLast) {
		return false
	}
	return a.records < a.grain && a.bytes < jobBytes || a.dispatch(ctx)
}

func (a *assembler[T, B]) startBatch(ctx context.Context) bool {
	if a.job == nil && !a.startJob(ctx) {
		return false
	}
	a.lease, a.piece = a.newLease(), 0
	return true
}

func (a *assembler[T, B]) startJob(ctx context.Context) bool {
	j, ok := receive(ctx, a.idle)
	if ok {
		j.leases, j.portions = j.leases[:0], j.portions[:0]
		j.pending.Store(1)
		a.job, a.grain, a.jobRecords, a.jobBytes, a.portion = j, a.pace.Load(), 0, 0, 0
	}
	return ok
}

func (a *assembler[T, B]) endBatch(ctx context.Context, end mark) bool {
	a.endPortion()
	a.lease.end = end
	a.jobRecords += a.lease.slots
	a.job.leases = append(a.job.leases, a.lease)
	a.lease = nil
	a.made++
	roomy := a.jobRecords+int32(a.opts.BatchSize) <= a.grain && a.jobBytes+a.bytes < jobBytes
	if roomy && len(a.job.leases) < a.size.jobBatches {
		return true
	}
	return a.seal(ctx)
}

func (a *assembler[T, B]) endPortion() {
	if l := a.lease; l != nil && a.piece < len(l.pieces) {
		a.job.portions = append(a.job.portions, portion[T, B]{l, l.pieces[a.piece:]})
		a.piece = len(l.pieces)
	}
}

// dispatch gives the workers whatever they have not been given.
func (a *assembler[T, B]) dispatch(ctx context.Context) bool {
	if a.records == 0 {
		return true
	}
	a.endPortion()
	t := task[T, B]{a.job, a.job.portions[a.portion:], a.records}
	a.jobBytes += a.bytes
	a.portion, a.records, a.bytes = len(a.job.portions), 0, 0
	a.job.pending.Add(1)
	a.bank.busy.Add(1)
	return send(ctx, a.tasks, t)
}

// seal passes the job on to the consumer.
func (a *assembler[T, B]) seal(ctx context.Context) bool {
	if !a.dispatch(ctx) {
		return false
	}
	j := a.job
	a.job = nil
	a.bank.busy.Add(1)
	j.finish()
	a.sealed <- j // there is room for every job
	return true
}

// flush passes on all that can go before more records come. A batch in hand moves
// to the next job, which the consumer reaches only after this one's tasks are done.
func (a *assembler[T, B]) flush(ctx context.Context) bool {
	if a.job == nil || len(a.job.leases) == 0 {
		return a.dispatch(ctx)
	}
	return a.seal(ctx) && (a.lease == nil || a.startJob(ctx))
}

// finish ends the epoch with the short batch, and with empty ones until this
// rank has as many as the others.
func (a *assembler[T, B]) finish(ctx context.Context) {
	for a.lease != nil && !a.opts.DropLast || a.made < a.plan.batches {
		if a.lease == nil && !a.startBatch(ctx) || !a.endBatch(ctx, mark{done: true}) {
			return
		}
	}
	if a.job == nil || a.seal(ctx) {
		close(a.sealed)
	}
}
