package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/shareddir"
)

const (
	// linger is how long a complete job waits for the engine's word that its processes have ended.
	linger = 5 * time.Second
	// removeTimeout bounds the last call to the backend, which must be made even after a cancellation.
	removeTimeout = 2 * time.Minute
)

// A planner decides which processes a run needs. Its methods are called with the view's lock held, so they only
// write down launches, for the driver to start.
type planner interface {
	// adopt takes on the launches that an earlier driver made in this run.
	adopt() error
	// plan acts on the processes that have ended, and returns when it next wants to be called, if it does.
	plan() (time.Time, error)
}

// driver takes a job through its runs. All that it knows is in the job directory or the engine, so another can take
// its place at any point.
type driver struct {
	*submission
	view   *view
	dir    *tenancy
	logger *slog.Logger
	policy policy

	// These belong to the goroutine that drives.
	run      int
	planner  planner
	fleet    *fleet
	reported Progress
	saved    time.Time

	cancel  context.CancelCauseFunc
	done    chan struct{}
	tidyErr error // set before done is closed
	closing sync.Once
}

func newDriver(sub *submission, v *view, dir *tenancy) *driver {
	logger := cmp.Or(sub.opts.Logger, slog.New(slog.DiscardHandler)).With("job", v.job.ID)
	return &driver{submission: sub, view: v, dir: dir, logger: logger, policy: sub.opts.policy(), done: make(chan struct{})}
}

// start begins or joins a run, and goes on in the background.
func (d *driver) start(ctx context.Context) error {
	if err := d.begin(ctx); err != nil {
		// An engine that cannot be reached just now is no reason to end work that is under way.
		if d.fleet.launched && !d.fleet.adopted {
			_ = d.windUp(err) // The job never began, so the caller gets err as it is.
		}
		return err
	}
	ctx, d.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		defer close(d.done)
		for err := d.follow(ctx); d.conclude(ctx, d.windUp(err)); {
			if err = d.begin(ctx); err == nil {
				err = d.follow(ctx)
			}
		}
	}()
	return nil
}

// begin starts the first launches of a new run, or those of the run that is under way once more, in case the engine
// does not have them.
func (d *driver) begin(ctx context.Context) error {
	v, stale := d.view, false
	d.fleet = newFleet(d)
	d.planner = &crew{driver: d}
	if d.group {
		d.planner = &gang{driver: d}
	}
	err := v.locked(func() error {
		if err := v.refresh(); err != nil {
			return err
		}
		d.run = v.run()
		n := len(v.launches)
		if stale = n > 0 && (v.ending != nil || !d.agreesWith(v.launches[n-1])); stale || v.ending != nil {
			d.run++
		}
		if err := d.planner.adopt(); err != nil || v.complete() {
			d.run, stale = v.run(), false
			return err
		}
		d.fleet.writeOffOthers()
		_, err := d.planner.plan()
		return err
	})
	if err == nil && stale {
		if err = v.store.end(d.run-1, ErrCancelled); err == nil {
			err = d.backend.Remove(ctx, v.ref)
		}
	}
	if err != nil {
		return err
	}
	return d.fleet.dispatch(ctx, 1)
}

// follow returns how the run ended.
func (d *driver) follow(ctx context.Context) error {
	news := listen(ctx, d.backend, d.view.ref)
	defer news.close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	var completed time.Time
	for eventful := time.Now(); ; {
		began := time.Now()
		changed := d.view.store.Changed()
		statuses, watchErr := news.take()
		if len(statuses) > 0 {
			eventful = began
		}
		wake, complete, err := d.step(statuses)
		switch {
		case err != nil:
			return err
		case complete:
			if completed = cmp.Or(completed, began); watchErr != nil || !d.fleet.running() || time.Since(completed) >= linger {
				return nil
			}
		case watchErr != nil:
			return watchErr
		}
		// A job of very many workers is looked at less often, so that the file system is not kept busy.
		pause := max(shareddir.Pace(time.Since(eventful), d.fleet.longestPause()), 4*time.Since(began))
		if err := d.report(); err != nil {
			return err
		}
		if err := d.fleet.dispatch(ctx, startTries); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		rest := pause
		if changed != nil && pause > 0 && !complete && !d.fleet.changed { // Only heartbeats then need looking for.
			rest = max(pause, d.policy.beat())
		}
		for _, at := range []time.Time{wake, d.opts.Deadline} {
			if !at.IsZero() && !complete {
				rest = min(rest, time.Until(at))
			}
		}
		timer.Reset(rest)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-news.filled:
		case <-timer.C:
		case <-changed:
			_ = shareddir.Sleep(ctx, time.Until(began.Add(min(pause, rest)))) // The next select hears of ctx.
		}
	}
}

// step takes in the news, from the engine first, so that the directory shows all that an ended process has written.
func (d *driver) step(statuses []Status) (wake time.Time, complete bool, err error) {
	v := d.view
	v.mu.Lock()
	defer v.mu.Unlock()
	defer v.announce()
	for _, s := range statuses {
		d.fleet.hear(s)
	}
	if err := cmp.Or(v.refresh(), d.fleet.checkPulses()); err != nil {
		return wake, false, err
	}
	if over, err := v.verdict(); over {
		return wake, err == nil, err
	}
	if v.ending != nil { // The run was complete, until a result was found damaged. That takes a new one.
		return wake, true, nil
	}
	if passed(d.opts.Deadline) {
		return wake, false, errDeadline
	}
	wake, err = d.planner.plan()
	return wake, false, err
}

// report tells the caller, and now and then the directory, what has changed.
func (d *driver) report() error {
	if d.fleet.changed && time.Since(d.saved) >= longestPoll {
		d.save()
	}
	if d.opts.Progress == nil {
		return nil
	}
	var p Progress
	if err := d.view.locked(func() (err error) {
		p, err = d.view.progress()
		return err
	}); err != nil || p == d.reported {
		return err
	}
	d.reported = p
	return panics.Call(func() error {
		d.opts.Progress(p)
		return nil
	})
}

func (d *driver) save() {
	d.view.mu.Lock()
	processes := d.view.sortedProcesses()
	d.view.mu.Unlock()
	d.saved, d.fleet.changed = time.Now(), false
	if err := (store{d.view.store.Unsynced()}).replace(statusFile, processes); err != nil {
		d.logger.Warn("could not record the processes' times", "error", err)
	}
}

// windUp closes the run, which ended because of cause, and returns the caller's error.
func (d *driver) windUp(cause error) error {
	v := d.view
	if errors.Is(cause, ErrHasDriver) {
		return cause
	}
	defer d.save()
	var complete bool
	_ = v.locked(func() error { // If the directory cannot be read, what was last seen of it stands.
		defer func() { complete = v.complete() }()
		return v.refresh()
	})
	if complete && (errors.Is(cause, ErrCancelled) || errors.Is(cause, ErrDetached)) {
		cause = nil
	}
	if errors.Is(cause, ErrDetached) {
		return cause
	}
	if err := v.store.end(v.run(), cause); err != nil {
		d.logger.Warn("could not record the job's end", "error", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	if d.tidyErr = d.backend.Remove(ctx, v.ref); d.tidyErr != nil {
		d.tidyErr = fmt.Errorf("cluster: processes of job %s may be left: %w", v.ref.ID, d.tidyErr)
	}
	_ = v.locked(func() error { // Workers commit what they have as they are stopped.
		d.fleet.writeOffAll()
		return v.refresh()
	})
	cause = cmp.Or(cause, d.report())
	if cause == nil || errors.Is(cause, ErrCancelled) || errors.Is(cause, ErrFailed) {
		return cause
	}
	return failure(cause)
}

// conclude gives the verdict, and waits. It returns true if a result is then found damaged, and must be run again.
func (d *driver) conclude(ctx context.Context, err error) bool {
	v := d.view
	for {
		v.mu.Lock()
		if err == nil && !v.complete() {
			err = context.Cause(ctx)
		}
		over := err != nil || v.complete()
		v.over, v.err = over, err
		v.announce()
		changed := v.changed
		if over && (err != nil || ctx.Err() != nil) {
			v.retired = true
		}
		retired := v.retired
		v.mu.Unlock()
		if !over || retired {
			return !over
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// halt ends the driving because of cause, and waits for that.
func (d *driver) halt(ctx context.Context, cause error) error {
	d.cancel(cause)
	select {
	case <-d.done:
		return d.tidyErr
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (d *driver) close(cause error) (err error) {
	d.closing.Do(func() { err = errors.Join(d.halt(context.Background(), cause), d.dir.Close()) })
	return err
}
