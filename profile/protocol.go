package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/shareddir"
)

// The driver writes one file, the signal, and each agent writes one, its status.
// Both are replaced whole, and read by polling. Neither side trusts a file's
// time: each counts beats while a capture lasts, and the other takes a file that
// stops changing for a death.
//
// An agent draws a random name when it starts, and obeys only a signal that
// calls it by that name. So nothing left by an earlier run can reach it, and a
// worker that restarts is seen to be somebody else.

// version is that of signals, statuses and manifests.
const version = 1

const (
	signalFile  = ".control/signal.json"
	sessionLock = ".control/session.lock"
)

func statusFile(worker int) string { return fmt.Sprintf(".control/worker-%d.json", worker) }
func agentLock(worker int) string  { return fmt.Sprintf(".control/worker-%d.lock", worker) }

type phase string

const (
	starting phase = "starting" // the driver wants recording to begin; an agent is beginning
	running  phase = "running"  // the driver's function is running; an agent is recording
	finished phase = "finished" // the driver wants recording to end; an agent has its outcome
)

type signal struct {
	Version int    `json:"version"`
	Capture string `json:"capture"` // random
	Phase   phase  `json:"phase"`
	Beat    int    `json:"beat"`
	Name    string `json:"name"`

	// These are set while the phase is starting.
	Folder          string         `json:"folder,omitempty"`
	Agents          map[int]string `json:"agents,omitempty"`
	Timeout         float64        `json:"timeout_seconds,omitempty"`
	RecorderTimeout float64        `json:"recorder_timeout_seconds,omitempty"`
}

type status struct {
	Version int    `json:"version"`
	Agent   string `json:"agent"`
	Capture string `json:"capture,omitempty"`
	Phase   phase  `json:"phase,omitempty"`
	Beat    int    `json:"beat"`
	outcome
}

// beatsPerTimeout is how many beats in a row must go unseen for a death.
const beatsPerTimeout = 8

// pollInterval is how often a worker's agent reads the signal. Later workers
// read less often, so that a thousand make about as much traffic as a hundred
// early ones would, while a small fleet answers within 10 ms.
func pollInterval(worker int) time.Duration {
	return min(max(time.Duration(worker)*time.Millisecond/2, 10*time.Millisecond), time.Second)
}

func encode(v any) []byte {
	data, err := json.MarshalIndent(v, "", "\t")
	if err != nil {
		panic(err) // every type passed here can be encoded
	}
	return append(data, '\n')
}

// decode looks at the version before anything else, whose meaning it governs.
func decode(data []byte, v any) error {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if head.Version > version {
		return fmt.Errorf("%w: format version %d, and this program reads up to %d", frame.ErrNewer, head.Version, version)
	}
	if head.Version < 1 {
		return errors.New("it has no format version")
	}
	return json.Unmarshal(data, v)
}

// A follower keeps up with a file that somebody else replaces.
type follower[T any] struct {
	name    string
	raw     []byte
	value   T         // as last read; zero if it never was
	changed time.Time // by this process's clock
	err     error     // why the file, as it is now, cannot be read
}

// refresh reads the file. A failure counts as no change, since shared storage
// has passing faults, and one that lasts will be met as silence.
func (f *follower[T]) refresh(files *shareddir.Dir) {
	raw, err := files.Read(f.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		f.raw, f.err = nil, err
	case !bytes.Equal(raw, f.raw):
		var value T
		if f.raw, f.err = raw, decode(raw, &value); f.err == nil {
			f.value, f.changed = value, time.Now()
		} else {
			f.err = fmt.Errorf("%s: %w", files.Path(f.name), f.err)
		}
	}
}
