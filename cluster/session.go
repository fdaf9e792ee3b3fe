package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/shareddir"
)

var (
	errRunEnded   = errors.New("the job has ended")
	errSuperseded = errors.New("a later attempt has taken over")
	errTerminated = errors.New("terminated")
)

// session is the life of one process, be it a job's worker or a group's member.
type session struct {
	store
	process    Process
	node, host string
	scratch    func(path string) (string, error) // set if the store is not on disk

	job    *manifest
	launch *launchRecord
	role   int
	task   *task
	abort  context.CancelCauseFunc // ends the process without waiting for its task
	// successor is a file that appears when the next attempt of a job's worker begins.
	successor string

	logMu sync.Mutex
	log   shareddir.Writer
}

// serve does the process's work. Its context stands for SIGTERM.
func (s *session) serve(ctx context.Context, tasks []*task) error {
	err := s.load(tasks)
	if err == nil {
		work := s.runChunks
		if s.job.Group {
			work = s.runMember
		}
		err = s.supervise(ctx, work)
	}
	if isPermanent(err) {
		err = s.end(s.launch.Run, err)
	}
	return exitStatus(ctx, err)
}

func exitStatus(ctx context.Context, err error) error {
	switch {
	case isNoSpace(err):
		return exitError{err, exitNoSpace}
	case err == nil, errors.Is(err, errRunEnded), errors.Is(err, errSuperseded):
		return nil
	case ctx.Err() != nil:
		return exitError{errTerminated, ExitTerminated}
	}
	return exitError{err, 1}
}

func (s *session) load(tasks []*task) (err error) {
	if s.job, err = s.manifest(); err != nil {
		return err
	}
	if s.launch, err = readRecord[launchRecord](s.store, launchName(s.process.Launch)); err != nil {
		return err
	}
	if s.job == nil || s.launch == nil {
		return fmt.Errorf("%s holds no job with a launch %d", s.Path("."), s.process.Launch)
	}
	if s.role, err = s.job.role(s.process.Role); err != nil {
		return err
	}
	count := len(s.launch.Duties)
	if s.job.Group {
		count = s.job.Roles[s.role].Count
	}
	if s.process.Index < 0 || s.process.Index >= count {
		return fmt.Errorf("the job has no %s", s.process)
	}
	want := s.job.Roles[s.role].Task
	i := slices.IndexFunc(tasks, func(t *task) bool { return t.signature == want })
	if i < 0 {
		return Permanent(fmt.Errorf("the worker's binary serves no task %q from %s to %s", want.Name, want.Input, want.Output))
	}
	s.task = tasks[i]
	return nil
}

// supervise runs work beside the heartbeat. It cancels work when the run ends, and leaves it behind if it then does
// not return.
func (s *session) supervise(ctx context.Context, work func(context.Context) error) error {
	heart := s.Heart(beatName(s.process))
	if err := s.beat(heart); err != nil {
		return err
	}
	aborted, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	s.abort = abort
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.insist(ctx, "its job ended or it was sent SIGTERM")()

	done := make(chan error, 1)
	run := func() {
		err := errors.New("the task called runtime.Goexit")
		defer func() { done <- err }()
		err = work(ctx)
	}
	if simulated, ok := sim.From(ctx); ok {
		simulated.Go(run)
	} else {
		go run()
	}
	ticker := time.NewTicker(s.launch.Policy.beat())
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-aborted.Done():
			return context.Cause(aborted)
		case <-ticker.C:
			if err := s.beat(heart); err != nil {
				cancel(err)
			}
		}
	}
}

// beat shows that the process lives, and returns an error if it should not.
func (s *session) beat(heart *shareddir.Heart) error {
	ended, err := s.Exists(endingName(s.launch.Run))
	switch {
	case err != nil:
		return err
	case ended:
		return errRunEnded
	}
	deadline, err := s.deadline()
	if err != nil {
		return err
	}
	if passed(deadline) {
		return Permanent(errDeadline)
	}
	if err = heart.Beat(); errors.Is(err, fs.ErrNotExist) {
		return errRunEnded // The job directory was removed.
	}
	return err
}

// insist aborts the process if returned is not called within the grace period after ctx ends.
func (s *session) insist(ctx context.Context, why string) (returned func()) {
	waiting, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, func() {
		if shareddir.Sleep(waiting, grace) == nil {
			s.abort(fmt.Errorf("the task was still running %v after %s", grace, why))
		}
	})
	return func() {
		stop()
		cancel()
	}
}

// attempt runs the task once on the first input in src, as w, within the timeout if limited.
func (s *session) attempt(ctx context.Context, w *Worker, limited bool, src, dst []byte) (result, rest []byte, err error) {
	w.Node, w.Host, w.session = s.node, s.host, s
	ctx = context.WithValue(ctx, workerKey{}, w)
	timeout := time.Duration(s.launch.Policy.Timeout)
	if timeout == 0 || !limited {
		return s.task.call(ctx, src, dst)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer s.insist(ctx, "its timeout")()
	result, rest, err = s.task.call(ctx, src, dst)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("timed out after %v: %w", timeout, cmp.Or(err, ctx.Err()))
	}
	return result, rest, err
}
