package profile

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

// gracePeriod is how long workers get to finish after the driver's context ends.
const gracePeriod = 5 * time.Second

// A round is the driver's side of the protocol, for one capture.
type round struct {
	files   *shareddir.Dir
	opts    Options
	capture *Capture
	id      string
	peers   []*peer // those of which more is expected

	stopBeating func()
	mu          sync.Mutex
	signal      signal
}

// A peer is a worker, as the driver sees it.
type peer struct {
	follower[status]
	worker int
	agent  string // that confirmed it was recording
}

func newRound(s *Session, c *Capture) *round {
	r := &round{files: s.files, opts: s.opts, capture: c, id: rand.Text()}
	for _, w := range c.Workers {
		r.peers = append(r.peers, &peer{worker: w, follower: follower[status]{name: statusFile(w)}})
	}
	r.signal = signal{Version: version, Capture: r.id}
	return r
}

// send changes the signal and writes it. A beat is a change of nothing.
func (r *round) send(change func(*signal)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.signal)
	r.signal.Beat++
	return r.files.Replace(signalFile, encode(r.signal))
}

func (r *round) announce(p phase) error {
	return r.send(func(s *signal) { *s = signal{Version: version, Capture: r.id, Phase: p, Beat: s.Beat, Name: s.Name} })
}

func (r *round) startBeating() {
	ctx, cancel := context.WithCancel(context.Background())
	var heart sync.WaitGroup
	heart.Go(func() {
		for shareddir.Sleep(ctx, max(r.opts.Timeout/beatsPerTimeout, time.Millisecond)) == nil {
			_ = r.send(func(*signal) {}) // if this goes on failing, the agents will say so
		}
	})
	r.stopBeating = func() { cancel(); heart.Wait() }
}

// start returns once every worker is recording or has failed.
func (r *round) start(ctx context.Context) error {
	r.signal.Phase, r.signal.Name, r.signal.Folder = starting, r.capture.Name, r.capture.folder
	r.signal.Timeout, r.signal.RecorderTimeout = r.opts.Timeout.Seconds(), r.opts.RecorderTimeout.Seconds()
	r.startBeating()

	known, called := map[int]string{}, map[int]string{}
	err := r.await(ctx, false, func(p *peer, waited time.Duration) bool {
		if p.value.Agent != "" {
			known[p.worker] = p.value.Agent
		}
		return r.judgeStart(p, waited)
	}, func() error {
		if maps.Equal(known, called) {
			return nil
		}
		called = maps.Clone(known)
		return r.send(func(s *signal) { s.Agents = called })
	})
	r.peers = slices.DeleteFunc(r.peers, func(p *peer) bool { return p.agent == "" })
	if err != nil || len(r.capture.Failures) > 0 {
		return err
	}
	return r.announce(running)
}

// judgeStart reports whether p has confirmed or failed.
func (r *round) judgeStart(p *peer, waited time.Duration) bool {
	switch s := p.value; {
	case s.Capture == r.id && s.Phase == running:
		p.agent = s.Agent
	case s.Capture == r.id && s.Phase == finished:
		r.capture.add(s.outcome)
		if len(s.Failures) == 0 {
			r.fail(p, fmt.Errorf("%w: its agent was closed before the capture began", ErrCutShort))
		}
	default:
		return r.giveUp(p, waited, "start")
	}
	return true
}

// finish returns once every worker that was recording has an outcome or has failed.
func (r *round) finish(ctx context.Context) error {
	r.stopBeating()
	sendErr := r.announce(finished) // without it the agents still stop, for want of beats

	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	var timer sync.WaitGroup
	timer.Go(func() {
		select {
		case <-ctx.Done():
			_ = shareddir.Sleep(patient, gracePeriod)
			cancel(context.Cause(ctx))
		case <-patient.Done():
		}
	})
	defer timer.Wait()
	defer cancel(nil)

	settled := map[*peer]bool{}
	err := r.await(patient, true, func(p *peer, waited time.Duration) bool {
		settled[p] = r.judgeFinish(p, waited)
		return settled[p]
	}, func() error { return nil })
	for _, p := range r.peers {
		if !settled[p] {
			r.fail(p, fmt.Errorf("%w: not waited for: %w", ErrLost, err))
		}
	}
	return sendErr
}

// judgeFinish reports whether p has finished or failed.
func (r *round) judgeFinish(p *peer, waited time.Duration) bool {
	switch s := p.value; {
	case s.Agent != p.agent:
		if s.Capture == r.id {
			r.capture.add(s.outcome) // the new agent passes on that of the old
		}
		r.fail(p, fmt.Errorf("%w: it restarted", ErrLost))
	case s.Phase == finished:
		r.capture.add(s.outcome)
	default:
		return r.giveUp(p, waited, "finish")
	}
	return true
}

// giveUp fails p if it has been silent, or its recorders have been at their task, for too long.
func (r *round) giveUp(p *peer, waited time.Duration, task string) bool {
	var cause error
	switch silent := min(time.Since(p.changed), waited) > r.opts.Timeout; {
	case silent && p.value.Capture != r.id:
		cause = fmt.Errorf("%w in %v", ErrMissing, r.opts.Timeout)
	case silent:
		cause = fmt.Errorf("%w: silent for %v", ErrLost, r.opts.Timeout)
	case waited > r.opts.RecorderTimeout+r.opts.Timeout:
		cause = fmt.Errorf("%w: its recorders did not %s in %v", ErrLost, task, r.opts.RecorderTimeout)
	default:
		return false
	}
	if p.err != nil { // its status cannot be read
		cause = fmt.Errorf("%w: %w", cause, p.err)
	}
	r.fail(p, cause)
	return true
}

// await reads the peers' statuses until judge has settled each, calling after
// once for each pass.
func (r *round) await(ctx context.Context, finishing bool, judge func(*peer, time.Duration) bool, after func() error) error {
	began, waiting, reported := time.Now(), slices.Clone(r.peers), -1
	longest := max(2*time.Millisecond, pollInterval(len(r.peers))/5)
	return shareddir.Poll(ctx, longest, func() (bool, error) {
		waiting = slices.DeleteFunc(waiting, func(p *peer) bool {
			p.refresh(r.files)
			return judge(p, time.Since(began))
		})
		if done := len(r.peers) - len(waiting); done != reported && r.opts.Progress != nil {
			reported = done
			r.opts.Progress(Progress{Name: r.capture.Name, Finishing: finishing, Done: done, Total: len(r.peers)})
		}
		return len(waiting) == 0, after()
	})
}

func (r *round) fail(p *peer, cause error) {
	r.capture.Failures = append(r.capture.Failures, workerError(p.worker, "", cause))
}
