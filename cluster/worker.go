package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strconv"

	"github.com/millrace/millrace/internal/shareddir"
)

// Worker tells a running task who and where it is. Its methods are safe for concurrent use.
type Worker struct {
	// Role is the member's role in a group, and "worker" in a job.
	Role string
	// Rank counts from 0 among the members of the role, or among the job's workers. A replacement keeps its rank.
	Rank int
	// Ranks is the number of members of the role. It is 0 in a job, whose workers come and go.
	Ranks int
	// Input is the index of the input in hand. In a group it is the member's index among those of all roles.
	Input int
	// Attempt counts from 1 the tries at this input, or of this group, since the job was started or resumed.
	Attempt int
	// Node is the engine's name for the machine, and Host the name or address at which peers reach this process.
	Node, Host string

	session *session
	seat    *seat // nil in a job
}

type workerKey struct{}

// Self returns the worker that runs the task to which ctx was given, or nil for any other context.
func Self(ctx context.Context) *Worker {
	w, _ := ctx.Value(workerKey{}).(*Worker)
	return w
}

// Log returns the process's log, to which a real process's standard output and error go too.
func (w *Worker) Log() io.Writer { return logWriter{w.session} }

// state is the part of the job directory that belongs to the input or member.
func (w *Worker) state() *shareddir.Dir { return w.session.Sub("state/" + strconv.Itoa(w.Input)) }

// Dir returns a directory on shared storage that belongs to this input or member, and outlives the attempt. An old
// attempt that was taken for dead may still write to it, so replace files whole, as [Worker.Save] does.
func (w *Worker) Dir() (string, error) {
	dir := w.state()
	if !dir.OnDisk() {
		path, err := w.session.scratch(dir.Path("files"))
		return path, prefixed(err)
	}
	return dir.Path("files"), prefixed(dir.Make("files"))
}

// Save stores a checkpoint under a name of the caller's choice, whole or not at all, for later attempts at this input
// or of this member. Unlike [Worker.Dir], it needs no disk on the fake backend. It fails once the attempt has been
// replaced, so that an old attempt does not undo the progress of a new one.
func (w *Worker) Save(name string, data []byte) error {
	replaced, err := w.session.replaced(w.seat)
	if err == nil && replaced {
		err = errSuperseded
	}
	if err == nil {
		err = w.state().Replace(checkpointName(name), data)
	}
	if err != nil {
		return fmt.Errorf("cluster: saving %q: %w", name, err)
	}
	return nil
}

// Load returns what was last saved under the name, or nil if nothing was.
func (w *Worker) Load(name string) ([]byte, error) {
	data, err := w.state().Read(checkpointName(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, prefixed(err)
}

func checkpointName(name string) string { return "saved-" + url.PathEscape(name) }

// replaced reports whether a later attempt has begun.
func (s *session) replaced(seat *seat) (bool, error) {
	if seat != nil {
		return s.Exists(seatName(seat.round+1, seat.member))
	}
	return s.Exists(s.successor)
}
