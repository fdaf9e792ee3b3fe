package ingest

import (
	"context"
	"slices"
	"time"
)

// A sequencer takes runs from the feeds in the order of the plan, whenever they
// arrive, and passes their records to the assembler. It is the only goroutine
// that decides anything about order.
type sequencer[T, B any] struct {
	assembler[T, B]
	lanes lanes

	feeds *feeds[T, B]
}

// sequence produces the batches of the plan.
func (p *pipeline[T, B]) sequence(ctx context.Context) error {
	at := p.plan.start.At
	s := &sequencer[T, B]{
		assembler: assembler[T, B]{pipeline: p, made: at.Batches},
		lanes:     lanes{spans: p.plan.spans, most: p.plan.lanes, open: slices.Clone(at.Open), next: at.Next},
	}
	// Workers and idle feeds wait on their channels alone: a select on ctx as well
	// would have them all take one lock.
	defer close(p.tasks)
	if !at.Done && !s.complete() {
		order := s.inOrder
		if p.size.mixed {
			order = s.mixed
		}
		s.feeds = p.startFeeds(ctx)
		defer s.feeds.stop()
		if !order(ctx) && !s.complete() {
			return nil
		}
	}
	s.finish(ctx)
	return nil
}

// next returns the run whose turn it is, or nil if the epoch was stopped. The
// lanes must not have ended. The caller must let go of the run.
func (s *sequencer[T, B]) next(ctx context.Context) *run[T] {
	c, _ := s.lanes.take()
	f := s.feeds.busy[c.Span]
	f.taken++
	var asked time.Time
	if len(f.runs) == 0 {
		// Finished batches must not wait for a slow source, and they may free the
		// memory that this feed is waiting for.
		if !s.flush(ctx) {
			return nil
		}
		s.bank.want(&f.pool, f.taken)
		asked = time.Now()
	}
	r, ok := receive(ctx, f.runs)
	if !asked.IsZero() {
		s.meter.readWait.Add(int64(time.Since(asked)))
	}
	if !ok {
		return nil
	}
	s.lanes.advance(r.extent)
	if r.Last {
		s.feeds.finished(c.Span)
	}
	return r
}

// letGo gives up the sequencer's own claims on a run, which belong to no record.
func (s *sequencer[T, B]) letGo(r *run[T]) {
	s.settle(budgeted|kept, piece[T]{run: r, at: maxRun, n: 1})
}

// inOrder passes records on as they come. It reports whether it reached the end.
func (s *sequencer[T, B]) inOrder(ctx context.Context) bool {
	for !s.lanes.ended() {
		r := s.next(ctx)
		if r == nil {
			return false
		}
		for at, n := int32(0), int32(len(r.records)); at < n; at++ {
			end := n
			if r.done != nil {
				for end = at; end < n && !r.done.has(r.From+int64(end)); {
					end++
				}
			}
			if !s.add(ctx, r, at, end-at) {
				return false
			}
			at = end
		}
		s.letGo(r)
	}
	return true
}

// A checkpoint is where reading stood as a stage began to admit runs.
type checkpoint struct {
	open  []cursor
	next  int
	clock int64
	stage int64
	runs  int // admitted before it
}

// mixed passes records on through a window. It reports whether it reached the end.
func (s *sequencer[T, B]) mixed(ctx context.Context) bool {
	resumed := s.plan.start.At.Mix
	w := window{random: s.plan.order, quota: s.plan.quota}
	if resumed != nil {
		w.clock = resumed.Clock
	}
	var (
		runs        [ring]*run[T]
		checkpoints []checkpoint
		admitted    []extent // since the first checkpoint; states share it, so only append
	)
	for stage := int64(0); !s.lanes.ended() || !w.empty(); stage++ {
		if w.empty() {
			stage = max(stage, w.stage())
		}
		if !s.lanes.ended() && w.stage() <= stage {
			checkpoints = append(checkpoints, checkpoint{slices.Clone(s.lanes.open), s.lanes.next, w.clock, stage, w.runs})
		}
		for !s.lanes.ended() && w.stage() <= stage {
			r := s.next(ctx)
			if r == nil {
				return false
			}
			admitted = append(admitted, r.extent)
			runs[w.admit(r.extent, s.plan.spans[r.Span])] = r
			s.letGo(r)
		}
		due := w.draw(stage)
		if len(due) == 0 {
			continue
		}

		for checkpoints[0].stage <= stage-stages {
			checkpoints = slices.Delete(checkpoints, 0, 1)
		}
		oldest := checkpoints[0]
		admitted = admitted[len(admitted)-(w.runs-oldest.runs):]
		s.window = &position{Open: oldest.open, Next: oldest.next, Mix: &mix{
			Lanes: s.lanes.most, Quota: w.quota, Clock: oldest.clock, Runs: admitted, Stage: stage,
		}}
		s.drawn = resumed.drawn(stage, len(due))
		for _, t := range due[:s.drawn] {
			s.settle(budgeted|kept, piece[T]{run: runs[t.run()], at: t.at(), n: 1})
		}
		if !s.addDrawn(ctx, &runs, due[s.drawn:]) {
			return false
		}
	}
	return true
}
