package ingest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/panics"
)

// A Loader turns a source into epochs of batches of type B. It runs one epoch at
// a time, and holds no goroutine or file between them, so it needs no closing.
// Its methods are safe for concurrent use.
type Loader[B any] struct {
	planner *planner
	meter   *meter
	run     func(context.Context, *plan, func(Batch[B], error) bool) error
	running atomic.Bool
	origin  *saved // where it was resumed, if it was; guarded by running
}

// NewLoader returns a loader of one rank's share of src. It reads nothing yet.
func NewLoader[T, B any](src Source[T], batcher Batcher[T, B], opts Options) (loader *Loader[B], err error) {
	defer func() { err = named(err) }()
	defer panics.Recover(&err)
	if src == nil || batcher == nil {
		return nil, errors.New("ingest: a loader needs a source and a batcher")
	}
	p, err := newPlanner(src, opts)
	if err != nil {
		return nil, err
	}
	if err := prepare(batcher, p.describe()); err != nil {
		return nil, err
	}
	first, batchBytes := batcher.New(p.opts.BatchSize)
	if p.size, err = size(p.parts, batchBytes, p.opts); err != nil {
		return nil, err
	}

	e := &engine[T, B]{
		planner: p,
		meter:   &meter{workers: p.opts.Workers},
		source:  src,
		batcher: batcher,
		copies:  copies(batcher),
		inline:  int64(reflect.TypeFor[Record[T]]().Size()),
		bank:    newBank(p.size.memory),
	}
	e.pace.Store(1)
	e.spareRuns.most = ring + int(min(p.size.allowance/p.size.quota, ring))
	e.spareLeases.most = p.size.jobs*p.size.jobBatches + 4
	// How many batches are in use at once is a race. Making them now, and using each
	// in turn, keeps a later epoch from adding one to the heap or to the RSS.
	e.spareLeases.least = min(p.size.jobs, 8) + 1
	for e.unused = []B{first}; len(e.unused) < e.spareLeases.least; {
		data, _ := batcher.New(p.opts.BatchSize)
		e.unused = append(e.unused, data)
	}
	loader = &Loader[B]{planner: p, meter: e.meter, run: e.run}
	if err := loader.Resume(opts.Resume...); err != nil {
		return nil, err
	}
	return loader, nil
}

func newPlanner[T any](src Source[T], opts Options) (*planner, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &planner{opts: opts, parts: listParts(src), counting: make(chan struct{}, 1)}
	for _, part := range p.parts {
		if part.Records < Unknown || part.Records > maxRecords {
			return nil, fmt.Errorf("ingest: %s cannot have %d records", part.Name, part.Records)
		}
	}
	p.dataset = sync.OnceValue(func() string { return fingerprint(p.parts) })
	p.scan = func(ctx context.Context, counts []int64) (map[int]tally, error) {
		return scan(ctx, src, p.parts, counts, p.size.memory, opts.MaxRecord)
	}
	p.counts = listedCounts(p.parts)
	if err := opts.Index.fill(p.counts, p.parts); err != nil {
		return nil, err
	}
	return p, nil
}

// Resume does what Options.Resume does, to a loader that is not in an epoch, and
// keeps its buffers and its batcher warm. With no states it undoes a resume.
func (l *Loader[B]) Resume(states ...State) error {
	if !l.running.CompareAndSwap(false, true) {
		return errRunning
	}
	defer l.running.Store(false)
	start := l.planner.fresh(0)
	var origin *saved
	if len(states) > 0 {
		start.Dataset = l.planner.dataset()
		var err error
		if start, err = resume(start, states); err != nil {
			return err
		}
		origin = &start
	}
	l.origin = origin
	l.meter.moveTo(start)
	return nil
}

var errRunning = errors.New("ingest: the loader is already in an epoch")

// Epoch yields this rank's batches of an epoch, in order. An error is the last
// thing yielded. However the loop ends, nothing is left running.
//
// Every range over the same epoch gives the same batches. For a resumed loader,
// the state's epoch starts where the state was saved, and earlier ones are empty.
func (l *Loader[B]) Epoch(ctx context.Context, epoch int) iter.Seq2[Batch[B], error] {
	return func(yield func(Batch[B], error) bool) {
		if err := l.epoch(ctx, epoch, yield); err != nil && !errors.Is(err, errStopped) {
			yield(Batch[B]{}, err)
		}
	}
}

func (l *Loader[B]) epoch(ctx context.Context, epoch int, yield func(Batch[B], error) bool) error {
	if !l.running.CompareAndSwap(false, true) {
		return errRunning
	}
	defer l.running.Store(false)

	p := l.planner
	start := p.fresh(epoch)
	if l.origin != nil && epoch <= l.origin.Epoch {
		start = *l.origin
	}
	l.meter.begin(epoch, start)
	defer l.meter.end()
	if epoch < start.Epoch {
		return nil
	}

	var counts []int64
	if needsCounts(start) {
		var err error
		if counts, err = p.count(ctx, l.meter); err != nil {
			return err
		}
	}
	plan, err := p.plan(start, counts)
	if err != nil {
		return err
	}
	if err := l.run(ctx, plan, yield); err != nil {
		return err
	}
	l.meter.moveTo(p.fresh(epoch + 1))
	return nil
}

// Batches returns the number of batches that every rank gets in a whole epoch.
// It scans the parts whose counts are in neither the listing nor the index.
func (l *Loader[B]) Batches(ctx context.Context) (int64, error) {
	counts, err := l.planner.count(ctx, new(meter))
	if err != nil {
		return 0, err
	}
	return batchCount(total(wholeParts(l.planner.parts, counts, false, 0)), l.planner.opts), nil
}

// State returns the place after the last batch that the consumer received.
func (l *Loader[B]) State() State {
	s := l.meter.state()
	s.Dataset = l.planner.dataset()
	return State{s}
}

// Stats describes the epoch in progress, or else the last one.
func (l *Loader[B]) Stats() Stats { return l.meter.stats() }
