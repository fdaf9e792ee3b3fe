package profile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/internal/shareddir"
)

// An Agent runs the recorders of one worker when a [Session] tells it to. It is
// safe for concurrent use.
type Agent struct {
	files     *shareddir.Dir
	worker    int
	recorders []Recorder
	cancel    context.CancelCauseFunc
	done      chan struct{}
	begun     chan string // holds the name of the capture under way, until Await takes it
	err       error       // for Close, once done is closed

	// These belong to the goroutine that serves.
	lock     io.Closer
	signal   follower[signal]
	told     string // the last capture offered to Await
	status   status
	written  time.Time
	writeErr error // the status on file is out of date
}

var errClosed = errors.New("agent is closed")

// Start starts the agent of the given worker, which records with [CPU] if no
// recorder is given. It may start before or after the session opens, and serves
// any number of sessions in turn, until it is closed or ctx ends. If the worker
// still has an earlier agent, this one takes over once that is gone.
func Start(ctx context.Context, dir Dir, worker int, recorders ...Recorder) (*Agent, error) {
	a, err := newAgent(dir, worker, recorders)
	if err != nil {
		return nil, fmt.Errorf("profile: worker %d: %w", worker, err)
	}
	ctx, a.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(a.done)
		defer a.withdraw()
		a.serve(ctx)
		if a.err = a.leave(); a.err != nil {
			a.err = fmt.Errorf("profile: worker %d: %w", worker, a.err)
		}
	}()
	return a, nil
}

func newAgent(dir Dir, worker int, recorders []Recorder) (a *Agent, err error) {
	if worker < 0 {
		return nil, errors.New("workers are numbered from 0")
	}
	a = &Agent{
		worker: worker, done: make(chan struct{}), begun: make(chan string, 1),
		signal: follower[signal]{name: signalFile},
		status: status{Version: version, Agent: rand.Text()},
	}
	if a.recorders, err = arrange(recorders); err != nil {
		return nil, err
	}
	if a.files, err = dir.create(); err != nil {
		return nil, err
	}
	if err := a.enter(); err != nil && !errors.Is(err, shareddir.ErrLocked) {
		return nil, err
	}
	if a.writeErr != nil {
		return nil, a.leave()
	}
	return a, nil
}

// Await waits until a capture's function is running, and returns the capture's
// name. It returns each capture once. A worker that is not told by the driver
// when to work calls it so as not to begin before it is recorded.
//
// It also returns for a capture that is running without this agent, because the
// worker was not chosen or has restarted, so that the work still gets done.
func (a *Agent) Await(ctx context.Context) (string, error) {
	select {
	case name := <-a.begun:
		return name, nil
	case <-a.done:
		return "", fmt.Errorf("profile: worker %d: %w", a.worker, cmp.Or(context.Cause(ctx), errClosed))
	case <-ctx.Done():
		return "", fmt.Errorf("profile: worker %d: %w", a.worker, context.Cause(ctx))
	}
}

// Close stops the agent, once any profile that it is recording is complete. The
// capture counts that profile as whole, since the worker has no more to do;
// if the context of [Start] ends instead, it counts as cut short. The error says
// if the agent was unable to talk to the session.
func (a *Agent) Close() error {
	a.cancel(errClosed)
	<-a.done
	return a.err
}

// enter takes the worker's place, and announces the agent. It keeps on file the
// last outcome of the agent before, which the driver may not have read yet.
func (a *Agent) enter() (err error) {
	if a.lock, err = a.files.Lock(agentLock(a.worker)); err != nil {
		a.lock = nil
		return err
	}
	earlier := follower[status]{name: statusFile(a.worker)}
	if earlier.refresh(a.files); earlier.value.Phase == finished {
		a.status.Capture, a.status.Phase, a.status.outcome = earlier.value.Capture, finished, earlier.value.outcome
	}
	a.report()
	return nil
}

func (a *Agent) leave() error {
	if a.lock == nil {
		return fmt.Errorf("its number is %w by another agent, so this one did nothing", ErrBusy)
	}
	if a.writeErr != nil {
		a.report()
	}
	return errors.Join(a.writeErr, a.signal.err, a.lock.Close())
}

func (a *Agent) report() {
	a.status.Beat++
	a.written, a.writeErr = time.Now(), a.files.Replace(statusFile(a.worker), encode(a.status))
}

func (a *Agent) serve(ctx context.Context) {
	ticker := time.NewTicker(pollInterval(a.worker))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if a.lock == nil && a.enter() != nil {
			continue
		}
		if a.writeErr != nil {
			a.report()
		}
		if s := a.listen(); s.Agents[a.worker] == a.status.Agent && s.Capture != a.status.Capture {
			a.record(ctx, s, ticker)
		}
	}
}

// listen reads the signal, and offers Await a capture for as long as it runs. One
// that was running at the first look counts only once it beats, as its driver
// may be long dead.
func (a *Agent) listen() signal {
	before := a.signal.value
	a.signal.refresh(a.files)
	s := a.signal.value
	if s.Capture != a.told || s.Phase != running {
		a.withdraw()
	}
	moved := before.Capture != "" && (s.Capture != before.Capture || s.Beat != before.Beat)
	if s.Phase == running && s.Capture != a.told && moved {
		a.told = s.Capture
		a.begun <- s.Name
	}
	return s
}

func (a *Agent) withdraw() {
	select {
	case <-a.begun:
	default:
	}
}

// record takes part in the capture that order starts.
func (a *Agent) record(ctx context.Context, order signal, ticker *time.Ticker) {
	beat := max(seconds.ToDuration(order.Timeout)/beatsPerTimeout, time.Millisecond)
	ticker.Reset(min(beat, pollInterval(a.worker)))
	defer ticker.Reset(pollInterval(a.worker))

	// during keeps the beat while a recorder takes its time.
	during := func(ctx context.Context, work func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, seconds.ToDuration(order.RecorderTimeout))
		defer cancel()
		done := make(chan struct{})
		go func() {
			defer close(done)
			work(ctx)
		}()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				a.keepBeat(beat)
			}
		}
	}

	a.status.Capture, a.status.Phase, a.status.outcome = order.Capture, starting, outcome{}
	rec := &recording{worker: a.worker}
	during(ctx, func(ctx context.Context) { rec.start(ctx, a.files, order.Folder, a.recorders) })
	if len(rec.Failures) == 0 {
		a.status.Phase = running
		a.report()
		if err := a.hold(ctx, order, ticker, beat); err != nil {
			rec.fail("", fmt.Errorf("%w: %w", ErrCutShort, err))
		}
	}
	during(context.WithoutCancel(ctx), rec.stop)
	a.status.Phase, a.status.outcome = finished, rec.outcome
	a.report()
}

// hold waits while the recorders run, and returns why if they must stop early.
func (a *Agent) hold(ctx context.Context, order signal, ticker *time.Ticker, beat time.Duration) error {
	defer a.withdraw()
	for {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		switch s, cause := a.listen(), context.Cause(ctx); {
		case s.Capture != order.Capture || s.Phase == finished || errors.Is(cause, errClosed):
			return nil
		case cause != nil:
			return cause
		case time.Since(a.signal.changed) > seconds.ToDuration(order.Timeout):
			return fmt.Errorf("the driver was silent for %v", seconds.ToDuration(order.Timeout))
		}
		a.keepBeat(beat)
	}
}

func (a *Agent) keepBeat(beat time.Duration) {
	if a.writeErr != nil || time.Since(a.written) >= beat {
		a.report()
	}
}
