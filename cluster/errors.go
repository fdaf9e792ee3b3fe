package cluster

import (
	"errors"
	"fmt"
	"syscall"
)

var (
	// ErrFailed means that a job ended before all its inputs were done. If an input was the cause, the error also
	// holds an [*InputError]. Submitting the job again goes on with what is left, with fresh budgets.
	ErrFailed = errors.New("cluster: job failed")
	// ErrCancelled means that a job was ended by [Handle.Cancel] or [Handle.Close].
	ErrCancelled = errors.New("cluster: job was cancelled")
	// ErrDetached means that the handle was detached from a job that goes on.
	ErrDetached = errors.New("cluster: detached from the job")
	// ErrHasDriver means that another live driver has the job directory.
	ErrHasDriver = errors.New("cluster: the job has a live driver")
	// ErrServerStopped is the context.Cause of a server whose work is done, and whose result is wanted. After any other
	// cause the attempt is being given up.
	ErrServerStopped = errors.New("cluster: the server was asked to stop")
	// ErrOtherJob means that the directory holds a job with another task, other inputs or another binary, or files
	// that are no job at all.
	ErrOtherJob = errors.New("cluster: the directory is not this job's")
)

// InputError says why an input, or a member of a group, was given up.
type InputError struct {
	// Index is the input's place among the inputs, or the member's rank in its role.
	Index int `json:"index"`
	// Role is the member's role. It is empty for an input.
	Role string `json:"role,omitempty"`
	// Cause is Failed, OutOfMemory, Preempted or Lost.
	Cause State `json:"cause"`
	// Attempts counts the tries that were charged, to any budget.
	Attempts int `json:"attempts"`
	// Message is the text of the last error, or how the process died.
	Message string `json:"message"`
}

// Error names the input and the cause.
func (e *InputError) Error() string { return "cluster: " + e.describe() }

func (e *InputError) describe() string {
	what := "input"
	if e.Role != "" {
		what = e.Role
	}
	return fmt.Sprintf("%s %d: %s (attempt %d): %s", what, e.Index, e.Cause, e.Attempts, e.Message)
}

// Item returns Index. It tells package merge that only this item failed.
func (e *InputError) Item() int { return e.Index }

// Permanent marks a task's error as one that another attempt would not mend. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// errOutOfMemory marks the error of a command that was killed for memory while its worker was spared.
var errOutOfMemory = errors.New("killed for lack of memory")

// causeOf says which budget a task's error is charged to.
func causeOf(err error) State {
	if errors.Is(err, errOutOfMemory) {
		return OutOfMemory
	}
	return Failed
}

// jobError is an ErrFailed with its cause.
type jobError struct {
	message string
	cause   error // may be nil
}

func failure(cause error) error {
	if input, ok := errors.AsType[*InputError](cause); ok {
		return &jobError{message: input.describe(), cause: input}
	}
	return &jobError{message: cause.Error(), cause: cause}
}

func (e *jobError) Error() string        { return ErrFailed.Error() + ": " + e.message }
func (e *jobError) Is(target error) bool { return target == ErrFailed }
func (e *jobError) Unwrap() error        { return e.cause }

// exitNoSpace is how a worker says that the job directory's disk is full, since it cannot write that down.
const exitNoSpace = 28

// exitError ends a worker with a status.
type exitError struct {
	error
	code int
}

func (e exitError) ExitCode() int { return e.code }
func (e exitError) Unwrap() error { return e.error }

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func errNoSpace(dir string) error {
	return fmt.Errorf("a worker could not write to %s: %w; make room and submit the job again", dir, syscall.ENOSPC)
}

// prefixed gives an error from another package this one's name.
func prefixed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cluster: %w", err)
}
