package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/panics"
)

// An engine is the part of a loader that knows the type of its records, and
// what it keeps from one epoch to the next.
type engine[T, B any] struct {
	*planner
	meter   *meter
	source  Source[T]
	batcher Batcher[T, B]
	copies  bool
	inline  int64 // bytes in a Record[T]

	bank        *bank
	spareRuns   stock[run[T]]
	spareLeases stock[lease[T, B]]
	unused      []B          // batches that have never been filled
	pace        atomic.Int32 // records that a worker gets through in taskTime
}

// A pipeline is the goroutines of one epoch:
//
//	feeds --runs--> sequencer --tasks--> workers
//	                    '-------jobs--> consumer
type pipeline[T, B any] struct {
	*engine[T, B]
	plan *plan

	tasks        chan task[T, B]
	idle, sealed chan *job[T, B]

	fail       context.CancelCauseFunc
	stopped    atomic.Bool
	goroutines sync.WaitGroup
	reported   time.Time // when Progress was last called
}

// errStopped means that the consumer left its loop.
var errStopped = errors.New("ingest: the epoch was left")

var errGoexit = errors.New("ingest: a source or a batcher called runtime.Goexit")

// run passes the batches of a plan to yield. Nothing is running once it returns.
func (e *engine[T, B]) run(ctx context.Context, plan *plan, yield func(Batch[B], error) bool) error {
	ctx, fail := context.WithCancelCause(ctx)
	p := &pipeline[T, B]{
		engine: e,
		plan:   plan,
		tasks:  make(chan task[T, B], 8+4*e.opts.Workers),
		idle:   make(chan *job[T, B], e.size.jobs),
		sealed: make(chan *job[T, B], e.size.jobs),
		fail:   fail,
	}
	for range e.size.jobs {
		p.idle <- &job[T, B]{done: make(chan struct{}, 1)}
	}
	e.bank.open()
	defer func() {
		fail(errStopped)
		p.stopped.Store(true)
		e.bank.close()
		p.goroutines.Wait()
		e.bank.trim()
		e.spareRuns.trim()
		e.spareLeases.trim()
	}()
	for range e.opts.Workers {
		p.spawn(ctx, p.work)
	}
	p.spawn(ctx, p.sequence)
	return p.consume(ctx, yield)
}

// spawn runs f on a goroutine, and ends the epoch if it fails.
func (p *pipeline[T, B]) spawn(ctx context.Context, f func(context.Context) error) {
	p.goroutines.Go(func() {
		err := errGoexit
		defer func() {
			if err != nil {
				p.fail(named(err))
			}
		}()
		defer panics.Recover(&err)
		err = f(ctx)
	})
}

// named puts the package's name before a panic, which has none.
func named(err error) error {
	if _, ok := err.(*panics.Error); ok { //nolint:errorlint // a wrapped one has been named
		return fmt.Errorf("ingest: %w", err)
	}
	return err
}

// consume runs on the consumer's goroutine, so that drops and the state follow
// what was received.
func (p *pipeline[T, B]) consume(ctx context.Context, yield func(Batch[B], error) bool) error {
	drops := newDrops(p.opts, p.plan)
	batches := p.plan.start.At.Batches
	var leases []*lease[T, B]
	for {
		asked := time.Now()
		j, ok := receive(ctx, p.sealed)
		if ok {
			receive(ctx, j.done)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !ok {
			return errors.Join(drops.finish(), p.progress(batches))
		}
		waited := time.Since(asked)

		leases, j.leases = j.leases, leases
		for i, l := range leases {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			slices.SortFunc(l.failed, func(a, b failure) int { return a.slot - b.slot })
			lost, err := drops.judge(l.failed, int64(l.slots))
			if err != nil {
				return err
			}
			batch, err := l.handOver()
			if err != nil {
				return named(err)
			}
			batches++
			p.meter.received(receipt{l.end, batch.Len, len(l.failed), lost, l.bytes.Load(), waited})
			leases[i], waited = nil, 0
			if i == len(leases)-1 {
				p.recycle(j)
			}
			if !yield(batch, nil) {
				return errStopped
			}
			if p.opts.Progress != nil && time.Since(p.reported) >= 100*time.Millisecond {
				if err := p.progress(batches); err != nil {
					return err
				}
			}
		}
		if len(leases) == 0 { // it had only the batch that DropLast drops
			p.recycle(j)
		}
	}
}

func (p *pipeline[T, B]) recycle(j *job[T, B]) {
	clear(j.portions)
	p.idle <- j
	p.bank.finish()
}

func (p *pipeline[T, B]) progress(batches int64) error {
	if p.opts.Progress == nil {
		return nil
	}
	p.reported = time.Now()
	return named(panics.Call(func() error {
		p.opts.Progress(Progress{Epoch: p.plan.start.Epoch, Done: batches, Total: p.plan.batches})
		return nil
	}))
}
