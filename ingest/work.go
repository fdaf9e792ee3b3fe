package ingest

import (
	"context"
	"time"
)

// taskTime is how long a task should take: enough to make its dispatch cheap,
// and little enough to keep the workers level.
const taskTime = 100 * time.Microsecond

// work fills batches until the epoch ends.
func (p *pipeline[T, B]) work(ctx context.Context) error {
	for t := range p.tasks {
		if p.stopped.Load() {
			break
		}
		start := time.Now()
		for _, portion := range t.portions {
			p.fill(ctx, portion)
		}
		took := time.Since(start)
		p.meter.transform.Add(int64(took))

		// The first tasks are of one record, in case it is slow.
		pace := min(int64(t.records)*int64(taskTime)/max(int64(took), 1), 4*int64(p.pace.Load()))
		p.pace.Store(int32(clamp(pace, maxRun)))
		t.job.finish()
		p.bank.finish()
	}
	return nil
}

func (p *pipeline[T, B]) fill(ctx context.Context, portion portion[T, B]) {
	l := portion.lease
	// Shuffled records lie all over the window. Taking their sizes in a loop
	// with nothing else in it lets the processor fetch many at once.
	var bytes int64
	for _, piece := range portion.pieces {
		bytes += piece.run.records[piece.at].Size
	}
	for _, piece := range portion.pieces {
		r := piece.run
		for i := int32(1); i < piece.n; i++ {
			bytes += r.records[piece.at+i].Size
		}
		for i := range piece.n {
			at, slot := piece.at+i, int(piece.slot+i)
			if int(at) < len(r.errs) && r.errs[at] != nil {
				l.fail(slot, r.errs[at])
				continue
			}
			if p.stopped.Load() {
				return
			}
			key := Key{Part: r.part, Index: r.From + int64(at)}
			key.Seed = r.keys.at(key.Index)
			if err := p.batcher.Put(ctx, l.data, slot, key, r.records[at].Value); err != nil {
				l.fail(slot, &RecordError{Part: p.parts[r.part].Name, Index: key.Index, Err: err})
				bytes -= r.records[at].Size
			}
		}
	}
	if p.copies {
		p.settle(budgeted|kept, portion.pieces...)
	}
	l.bytes.Add(bytes)
}
