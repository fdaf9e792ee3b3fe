package cluster

import (
	"cmp"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Retry holds three separate budgets: how many times an input, or a group, is tried again after each kind of end.
// Zero means the default, and [Never] none. Only tries count, however long each took. One that had not started when
// it was preempted is free.
type Retry struct {
	// Failures covers returned errors, panics, timeouts and crashes. The default is 3.
	Failures int
	// OutOfMemory covers processes killed for memory. The default is 3.
	OutOfMemory int
	// Preemptions covers processes that were preempted, killed from outside, or lost. The default is 100.
	Preemptions int
	// Backoff is the pause before the first retry (100 ms by default). It doubles, with jitter, up to MaxBackoff
	// (30 s by default).
	Backoff, MaxBackoff time.Duration
}

// Never is a budget of no retries.
const Never = -1

const (
	defaultBackoff    = 100 * time.Millisecond
	defaultMaxBackoff = 30 * time.Second
)

func (r Retry) budgets() tally {
	return tally{
		Failures:    max(cmp.Or(r.Failures, 3), 0),
		OutOfMemory: max(cmp.Or(r.OutOfMemory, 3), 0),
		Preemptions: max(cmp.Or(r.Preemptions, 100), 0),
	}
}

// tally is a count for each budget.
type tally struct {
	Failures    int `json:"failures"`
	OutOfMemory int `json:"out_of_memory"`
	Preemptions int `json:"preemptions"`
}

// plus returns t after one more attempt that ended in cause. What we stopped ourselves is free.
func (t tally) plus(cause State) tally {
	switch cause {
	case Failed:
		t.Failures++
	case OutOfMemory:
		t.OutOfMemory++
	case Preempted, Lost:
		t.Preemptions++
	}
	return t
}

func (t tally) total() int { return t.Failures + t.OutOfMemory + t.Preemptions }

// faults counts the ends that the task may have brought about itself.
func (t tally) faults() int { return t.Failures + t.OutOfMemory }

func (p policy) spent(t tally) bool {
	return t.Failures > p.Retries.Failures || t.OutOfMemory > p.Retries.OutOfMemory || t.Preemptions > p.Retries.Preemptions
}

// pause returns how long to wait after the nth end in a row. There is no pause for n below 1.
func (p policy) pause(n int) time.Duration {
	b := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(time.Duration(min(p.Backoff, p.MaxBackoff))),
		backoff.WithMaxInterval(time.Duration(p.MaxBackoff)),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxElapsedTime(0),
	)
	var pause time.Duration
	for range min(n, 64) {
		pause = b.NextBackOff()
	}
	return pause
}

// pauseBeforeReplacing is pause, except that a process that was not at fault gets its first replacement at once.
func (p policy) pauseBeforeReplacing(cause State, n int) time.Duration {
	if cause != Failed && cause != OutOfMemory {
		n--
	}
	return p.pause(n)
}

// lenient returns the policy for deaths that are no input's fault. A budget of no retries is meant for inputs.
func (p policy) lenient() policy {
	usual := Retry{}.budgets()
	p.Retries = tally{
		Failures:    max(p.Retries.Failures, usual.Failures),
		OutOfMemory: max(p.Retries.OutOfMemory, usual.OutOfMemory),
		Preemptions: max(p.Retries.Preemptions, usual.Preemptions),
	}
	return p
}
