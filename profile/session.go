package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

const defaultRecorderTimeout = 10 * time.Minute

// Options adjusts a [Session].
type Options struct {
	// Workers is the number of workers. The default is 1.
	Workers int

	// Timeout is how long a worker may be missing or silent before it is given
	// up, and how long agents go on recording after the driver falls silent.
	// The default is 30 s.
	Timeout time.Duration

	// RecorderTimeout is how long a live worker may take to start its recorders,
	// and again to finish their files. The default is 10 minutes.
	RecorderTimeout time.Duration

	// Progress is called as a capture waits for workers, whenever the count changes.
	Progress func(Progress)

	// Logger is told of each capture, and of each failure.
	Logger *slog.Logger
}

// Progress is how far a capture has got in starting or finishing.
type Progress struct {
	Name      string // of the capture
	Finishing bool   // false while it is starting
	Done      int    // workers that have answered, or been given up
	Total     int    // workers that were chosen
}

// String returns a line such as "q17: starting, 3 of 4 workers".
func (p Progress) String() string {
	stage := "starting"
	if p.Finishing {
		stage = "finishing"
	}
	return fmt.Sprintf("%s: %s, %d of %d workers", p.Name, stage, p.Done, p.Total)
}

// A Session directs agents from the driver. It takes one capture at a time.
type Session struct {
	files *shareddir.Dir
	opts  Options

	mu      sync.Mutex // held for the whole of a capture, and only ever tried
	lock    io.Closer  // nil once closed
	numbers map[string]int
}

// Open opens a session on dir. Earlier captures there are kept. It does not wait
// for the agents; each capture does. If another session has dir, the error is [ErrBusy].
func Open(ctx context.Context, dir Dir, opts Options) (*Session, error) {
	switch {
	case opts.Workers < 0:
		return nil, errors.New("profile: Options.Workers is negative")
	case opts.Timeout < 0:
		return nil, errors.New("profile: Options.Timeout is negative")
	case opts.RecorderTimeout < 0:
		return nil, errors.New("profile: Options.RecorderTimeout is negative")
	}
	opts.Workers = cmp.Or(opts.Workers, 1)
	opts.Timeout = cmp.Or(opts.Timeout, 30*time.Second)
	opts.RecorderTimeout = cmp.Or(opts.RecorderTimeout, defaultRecorderTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))

	s := &Session{opts: opts, numbers: map[string]int{}}
	err := context.Cause(ctx)
	if err == nil {
		s.files, err = dir.create()
	}
	if err == nil {
		s.lock, err = s.files.Lock(sessionLock)
	}
	if errors.Is(err, shareddir.ErrLocked) {
		err = fmt.Errorf("%s is %w by another session", s.files.Path("."), ErrBusy)
	}
	if err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	return s, nil
}

// Capture records the chosen workers, or all if none is named, while f runs.
// Any name will do, and one may be used again: each capture gets a new folder.
//
// It calls f only once every chosen worker has confirmed that it is recording,
// and returns only once every file is complete or given up. The error holds that
// of f and a [*WorkerError] for each profile that is not whole. Whatever was
// recorded is kept all the same, and is in the [Capture], which is nil only if
// nothing was begun. If ctx ends, workers still get a few seconds to finish.
func (s *Session) Capture(ctx context.Context, name string, f func(context.Context) error, workers ...int) (*Capture, error) {
	if !s.mu.TryLock() {
		return nil, captureError(name, fmt.Errorf("the session is %w by another capture", ErrBusy))
	}
	defer s.mu.Unlock()
	workers, err := s.choose(workers)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, captureError(name, err)
	}
	c, err := newCapture(s.files, name, workers, s.numbers)
	if err != nil {
		return nil, captureError(name, err)
	}

	r := newRound(s, c)
	err = c.take(ctx, r.start, f, r.finish)
	s.opts.Logger.Info("profile: captured", "name", name, "folder", c.Dir(), "files", len(c.Files))
	for _, failure := range c.Failures {
		s.opts.Logger.Warn("profile: a profile is not whole", "name", name, "error", failure)
	}
	return c, err
}

func (s *Session) choose(workers []int) ([]int, error) {
	if s.lock == nil {
		return nil, errors.New("the session is closed")
	}
	for _, w := range workers {
		if w < 0 || w >= s.opts.Workers {
			return nil, fmt.Errorf("there is no worker %d among %d", w, s.opts.Workers)
		}
	}
	if len(workers) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(workers))), nil
	}
	all := make([]int, s.opts.Workers)
	for i := range all {
		all[i] = i
	}
	return all, nil
}

// Close lets another session have the directory. The agents go on waiting.
func (s *Session) Close() error {
	if !s.mu.TryLock() {
		return fmt.Errorf("profile: cannot close a session that is %w by a capture", ErrBusy)
	}
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil
	}
	lock := s.lock
	s.lock = nil
	return lock.Close()
}
