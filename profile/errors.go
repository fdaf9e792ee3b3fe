package profile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The causes of a [WorkerError] that a caller can test for, with [errors.Is].
var (
	// ErrMissing means that a worker's agent did not answer within [Options.Timeout].
	ErrMissing = errors.New("no agent answered")
	// ErrLost means that a worker died, restarted or hung during a capture.
	ErrLost = errors.New("lost during the capture")
	// ErrBusy means that somebody else is taking the same kind of profile, or
	// using the same directory or session. Their work is unharmed.
	ErrBusy = errors.New("already in use")
	// ErrEmpty means that a recorder wrote nothing.
	ErrEmpty = errors.New("profile is empty")
	// ErrCutShort means that a file is sound, and is kept, but ends before the capture did.
	ErrCutShort = errors.New("profile was cut short")
)

// reason returns the name under which a manifest stores the cause of err.
func reason(err error) string {
	for _, r := range []struct {
		name  string
		cause error
	}{{"missing", ErrMissing}, {"lost", ErrLost}, {"busy", ErrBusy}, {"empty", ErrEmpty}, {"cut-short", ErrCutShort}} {
		if errors.Is(err, r.cause) {
			return r.name
		}
	}
	return "failed"
}

// A WorkerError says why a profile, or all those of a worker, are not whole.
type WorkerError struct {
	Worker int    `json:"worker"`
	Kind   string `json:"kind,omitempty"` // empty if it concerns every kind
	Reason string `json:"reason"`         // missing, lost, busy, empty, cut-short or failed
	Text   string `json:"text"`

	cause error // known only to the process that met it
}

func workerError(worker int, kind string, cause error) *WorkerError {
	return &WorkerError{Worker: worker, Kind: kind, Reason: reason(cause), Text: cause.Error(), cause: cause}
}

func (e *WorkerError) Error() string { return fmt.Sprintf("worker %d: %s", e.Worker, e.problem()) }

func (e *WorkerError) problem() string {
	if e.Kind == "" {
		return e.Text
	}
	return e.Kind + ": " + e.Text
}

// Unwrap returns the cause, if it arose in this process.
func (e *WorkerError) Unwrap() error { return e.cause }

// Is reports whether target is the sentinel of e's Reason.
func (e *WorkerError) Is(target error) bool {
	_, other := target.(*WorkerError)
	return !other && e.Reason != "failed" && e.Reason == reason(target)
}

// workerErrors is the failures of a capture, in order of worker. Its text names
// each problem once, so that it stays readable when a thousand workers share one.
type workerErrors []*WorkerError

func (errs workerErrors) Error() string {
	var problems []string
	workers := map[string][]int{}
	for _, e := range errs {
		p := e.problem()
		if workers[p] == nil {
			problems = append(problems, p)
		}
		workers[p] = append(workers[p], e.Worker)
	}
	for i, p := range problems {
		problems[i] = nameWorkers(workers[p]) + ": " + p
	}
	return strings.Join(problems, "; ")
}

func (errs workerErrors) Unwrap() []error {
	all := make([]error, len(errs))
	for i, e := range errs {
		all[i] = e
	}
	return all
}

// nameWorkers names ascending workers, as in "workers 0-3, 7".
func nameWorkers(workers []int) string {
	if workers = slices.Compact(workers); len(workers) == 1 {
		return fmt.Sprint("worker ", workers[0])
	}
	var runs []string
	for len(workers) > 0 {
		n := 1
		for n < len(workers) && workers[n] == workers[0]+n {
			n++
		}
		run := fmt.Sprint(workers[0])
		if n > 1 {
			run += fmt.Sprint("-", workers[n-1])
		}
		runs, workers = append(runs, run), workers[n:]
	}
	return "workers " + strings.Join(runs, ", ")
}
