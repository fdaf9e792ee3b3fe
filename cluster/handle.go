package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/millrace/millrace/internal/shareddir"
)

// Handle is a job or a group, whatever its types. It comes from [Submit] or [SubmitGroup], and then drives the job
// until it is closed or detached, or from [Open], and then only looks on. It is safe for concurrent use.
type Handle struct {
	view    *view
	backend Backend // may be nil without a driver
	driver  *driver // nil for an onlooker
}

// Open returns the job or group in a directory, for any program to follow, cancel or remove, whether or not it has a
// driver. If there is none, the error is fs.ErrNotExist. [OpenJob] also reads results.
//
// The backend may be nil. With the job's own, Cancel and Remove also clear the engine's queue at once; without it,
// processes leave when they next look at the directory.
func Open(backend Backend, dir string) (*Handle, error) {
	s, err := openStore(backend, dir)
	if err != nil {
		return nil, prefixed(err)
	}
	job, err := s.manifest()
	if err != nil {
		return nil, prefixed(err)
	}
	if job == nil {
		return nil, fmt.Errorf("cluster: %s holds no job: %w", dir, fs.ErrNotExist)
	}
	h := &Handle{view: newView(s, job), backend: backend}
	if err := h.look(func() error { return nil }); err != nil {
		return nil, err
	}
	return h, nil
}

// ID returns the name by which the backend knows the job. It stays the same when the job is resumed.
func (h *Handle) ID() string { return h.view.job.ID }

// Dir returns the job directory.
func (h *Handle) Dir() string { return h.view.ref.Dir }

// look runs f on a view that is up to date, with its lock held.
func (h *Handle) look(f func() error) error {
	return h.view.locked(func() error {
		if h.driver == nil {
			if err := h.view.reload(); err != nil {
				return prefixed(err)
			}
		}
		return f()
	})
}

// errOver tells the caller of await that the job is complete, and what it waits for has not happened.
var errOver = errors.New("cluster: the job is complete")

// await calls ready, as look does, until it returns true or the job is over.
func (h *Handle) await(ctx context.Context, ready func() (bool, error)) error {
	for began := time.Now(); ; {
		var done bool
		var changed chan struct{}
		err := h.look(func() (err error) {
			if done, err = ready(); done || err != nil {
				return prefixed(err)
			}
			changed = h.view.changed
			if over, err := h.verdict(); over {
				return cmp.Or(err, errOver)
			}
			return nil
		})
		if done || err != nil {
			return err
		}
		var again <-chan time.Time
		if h.driver == nil {
			again = time.After(shareddir.Pace(time.Since(began), longestPoll))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-again:
		}
	}
}

func (h *Handle) verdict() (over bool, err error) {
	if h.driver != nil {
		return h.view.over, h.view.err
	}
	if over, err := h.view.verdict(); over {
		return true, err
	}
	deadline, err := h.view.store.deadline()
	if passed(deadline) {
		return true, failure(errDeadline)
	}
	return err != nil, prefixed(err)
}

// Wait returns once the job has ended: nil if every input has a result or was given up under [Drop] or [Keep], and
// otherwise [ErrFailed], [ErrCancelled] or [ErrDetached]. If ctx ends first, the job goes on. An onlooker waits as
// long as the job is unfinished, which may be until a driver attaches.
func (h *Handle) Wait(ctx context.Context) error {
	if err := h.await(ctx, func() (bool, error) { return false, nil }); !errors.Is(err, errOver) {
		return err
	}
	return nil
}

// Progress returns how far the job has come.
func (h *Handle) Progress() (p Progress, err error) {
	err = h.look(func() (err error) {
		if h.driver == nil {
			h.view.loadProcesses()
		}
		p, err = h.view.progress()
		return prefixed(err)
	})
	return p, err
}

// Processes returns every process that the job has had, with its node and times, as a driver last saw it.
// [TimingsOf] gives their percentiles.
func (h *Handle) Processes() []Status {
	h.view.mu.Lock()
	defer h.view.mu.Unlock()
	if h.driver == nil {
		h.view.loadProcesses()
	}
	return h.view.sortedProcesses()
}

// Cancel ends a job that is unfinished. Its results stay, and submitting it again goes on from them. A driver's Cancel
// waits until the backend has been told.
func (h *Handle) Cancel(ctx context.Context) error {
	if h.driver != nil {
		return h.driver.halt(ctx, ErrCancelled)
	}
	err := h.look(func() error {
		if over, _ := h.view.verdict(); over {
			return nil
		}
		return prefixed(h.view.store.end(h.view.run(), ErrCancelled))
	})
	if h.backend != nil {
		err = errors.Join(err, prefixed(h.backend.Remove(ctx, h.view.ref)))
	}
	return err
}

// Remove cancels the job, closes the handle, and deletes the job directory with all that is in it.
func (h *Handle) Remove(ctx context.Context) error {
	// A full disk, on which not even a cancellation can be written, is a good reason to remove a job.
	if err := h.Cancel(ctx); err != nil && !isNoSpace(err) {
		return err
	}
	return errors.Join(h.Close(), prefixed(h.view.store.destroy(ctx)))
}

// Close lets go of the job. A driver first cancels it if it is unfinished, and removes its directory if that was a
// temporary one. Closing again, or after Detach, does nothing.
func (h *Handle) Close() error {
	if h.driver == nil {
		return nil
	}
	return h.driver.close(ErrCancelled)
}

// Detach lets go of the job and leaves it running. Submitting it again, from any process, attaches to it. Until then
// the engine still restarts what it preempts, but a process that crashes is not replaced. The processes of the local
// backend end with this program.
func (h *Handle) Detach() error {
	switch {
	case h.driver == nil:
		return nil
	case h.driver.dir.temporary:
		return errors.New("cluster: nothing could attach to a job in a temporary directory: set Options.Dir")
	}
	return h.driver.close(ErrDetached)
}
