package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/soak/internal/measure"
)

// Run calls step again and again, and samples this process and its children
// meanwhile and between calls. Iterations count from 0, or go on from the journal;
// one that was under way at a restart is run again. To sample one long call, such as
// a driver's wait for its workers, set Options.Iterations to 1.
//
// The error wraps [ErrFailed] if the run was carried out and did not pass. Otherwise it
// is step's error or panic, ctx's cause, or a fault in opts or the journal; once the
// run has begun, the report holds what was seen until then.
//
// A cluster's task should return a report that failed as its result, with a nil
// error: otherwise the whole soak is tried again. Without [Options.JournalDir], one
// that is restarted begins anew, at iteration 0.
//
// Measuring the live heap forces collections, which empty every sync.Pool between
// iterations; put "heap" in Options.Skip to avoid that.
// A step or a probe that ignores its context for five seconds is left running.
func Run(ctx context.Context, step func(ctx context.Context, iteration int) error, opts Options) (Report, error) {
	opts.Name = cmp.Or(opts.Name, filepath.Base(os.Args[0]))
	if err := opts.validate(true); err != nil {
		return Report{}, err
	}
	if opts.Iterations == 0 && opts.Duration == 0 && ctx.Done() == nil {
		return Report{}, errors.New("soak: the run would never end: set Options.Iterations or Options.Duration")
	}
	group := cgroup.Self()
	processes := measure.NewProcesses(os.Getpid(), !opts.ExcludeChildren)
	own := []Metric{iterationTime}
	if !opts.OnlyProbes {
		own = append(own, cpuTime, cpuWait)
	}
	s, err := newSession(ctx, opts, group, allProbes(opts, processes, group, true), own...)
	if err != nil {
		return Report{}, fmt.Errorf("soak: %w", err)
	}
	r := &runner{
		session: s, step: step, first: s.history.Subject.Iterations,
		pauses: make(chan lap), resume: make(chan struct{}, 1), exited: make(chan error, 1),
	}
	r.supervise(ctx)
	return s.close()
}

// A runner is a session whose subject is a function.
type runner struct {
	*session
	step  func(context.Context, int) error
	first int

	// These join the session to the goroutine that iterates.
	pauses chan lap
	resume chan struct{}
	exited chan error

	seen       int // iterations at the last look
	seenAt     time.Time
	longest    time.Duration
	contention measure.Contention
}

// A lap is what an iteration took, on average, since the last pause.
type lap struct{ elapsed, cpu time.Duration }

// iterate calls step, and pauses between calls when a sample is wanted: a subject
// at rest gives exact counts. Other iterations cost a clock reading and two atomic operations.
func (r *runner) iterate(ctx context.Context) {
	i, err := r.first, errors.New("the step called runtime.Goexit, as t.Fatal does")
	defer func() {
		if err != nil {
			err = fmt.Errorf("iteration %d: %w", i, err)
		}
		r.exited <- err
	}()
	over := func() bool {
		return r.opts.Iterations > 0 && i >= r.opts.Iterations || r.opts.Duration > 0 && r.offset+time.Since(r.began) >= r.opts.Duration
	}
	stride := r.opts.Iterations / wantedSamples
	err = panics.Call(func() error {
		resumed, used, paused := time.Now(), measure.CPUTime(), i
		for last := over(); !last && ctx.Err() == nil; {
			if err := r.step(ctx, i); err != nil {
				return err
			}
			if ctx.Err() != nil {
				break // the step may have been cut short
			}
			i++
			r.finished.Store(int64(i))
			if last = over(); !last && !r.wantPause.Load() && (r.opts.Iterations == 0 || i-paused < stride) {
				continue
			}
			n := time.Duration(i - paused)
			select {
			case r.pauses <- lap{time.Since(resumed) / n, (measure.CPUTime() - used) / n}:
				<-r.resume
			case <-ctx.Done():
			}
			resumed, used, paused = time.Now(), measure.CPUTime(), i
		}
		return ctx.Err()
	})
}

func (r *runner) supervise(parent context.Context) {
	r.sampleAll()
	r.seen, r.seenAt = r.first, time.Now()
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	if r.ending != nil {
		return
	}
	go r.iterate(ctx)
	timer := time.NewTimer(r.nextTick())
	defer timer.Stop()
	running := true
	for r.ending == nil {
		select {
		case a := <-r.answers:
			r.receive(a)
		case mean := <-r.pauses:
			r.pause(mean)
			if r.ending != nil {
				r.announce()
				cancel()
			}
			r.resume <- struct{}{}
		case <-timer.C:
			r.tick()
			r.checkHang()
			// A sample is taken between iterations, unless the last such pause never came.
			if overdue := r.wantPause.Swap(true); overdue {
				r.sampleDue(r.stations)
			}
			timer.Reset(r.nextTick())
		case err := <-r.exited:
			running = false
			r.checkOOM()
			if err != nil && parent.Err() != nil {
				r.cancelled(parent)
			}
			r.end(ending{err: err})
		case <-parent.Done():
			r.cancelled(parent)
		}
	}
	if running {
		r.wantPause.Store(true) // no further iteration begins
		r.announce()
		cancel() // otherwise later: goroutines that leaked may be waiting for just this
	}
	now := r.pace()
	r.record(event{Time: seconds.Duration(now.elapsed), Iteration: now.iterations})
	r.explainAll()
	if running {
		r.awaitStep()
	}
}

func (r *runner) pause(mean lap) {
	r.wantPause.Store(false)
	r.checkHang()
	now := r.pace()
	e := event{Time: seconds.Duration(now.elapsed), Iteration: now.iterations}
	add := func(m Metric, value float64) {
		if track, ok := r.tracks[m.Name]; ok {
			e.Readings = append(e.Readings, reading{Track: track, Value: &value})
		}
	}
	add(iterationTime, mean.elapsed.Seconds())
	add(cpuTime, mean.cpu.Seconds())
	if _, ok := r.tracks[cpuWait.Name]; ok {
		if share, err := r.contention.Share(); err == nil {
			add(cpuWait, 100*share)
		}
	}
	r.record(e)
	r.sampleAtRest()
	r.seenAt = time.Now()
}

func (r *runner) checkHang() {
	took, timeout := time.Since(r.seenAt), r.opts.IterationTimeout
	if n := r.iterations(); n != r.seen {
		r.longest = max(r.longest, took/time.Duration(n-r.seen))
		r.seen, r.seenAt = n, time.Now()
		return
	}
	switch {
	case timeout > 0:
	case r.opts.Iterations == 1:
		return
	case r.seen == r.first:
		timeout = max(time.Hour, r.opts.Duration+10*time.Minute)
	default:
		timeout = max(10*time.Minute, 20*r.longest)
	}
	if took > timeout {
		dump := make([]byte, 1<<20)
		r.end(ending{failure: Failure{
			Verdict: OverLimit, Dump: string(dump[:runtime.Stack(dump, true)]),
			Reason: fmt.Sprintf("iteration %d hangs: it has taken over %s (Options.IterationTimeout)", r.seen, formatDuration(timeout)),
		}})
	}
}

// awaitStep waits for a step that was told to stop.
func (r *runner) awaitStep() {
	giveUp := time.NewTimer(patience)
	defer giveUp.Stop()
	select {
	case <-r.exited:
	case <-giveUp.C:
		r.opts.Logger.Warn("soak leaves a step running that ignores its context")
	}
}
