package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"syscall"
	"time"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/shareddir"
)

// This file holds the JSON records of a job directory. docs/cluster.md has the whole layout.

const (
	formatVersion = 1

	manifestFile = "job.json"
	statusFile   = "status.json"
	deadlineFile = "deadline.json"
	lockFile     = "driver.lock"
	secretFile   = "secret"
	claimsDir    = "claims"
	logsDir      = "logs"
)

// manifest is what a job is. It never changes.
type manifest struct {
	ID          string       `json:"id"`
	Fingerprint string       `json:"fingerprint"` // of the inputs
	Submitted   time.Time    `json:"submitted"`
	Group       bool         `json:"group,omitempty"`
	Roles       []roleRecord `json:"roles"`  // a job has one
	Inputs      int          `json:"inputs"` // or members
	ChunkSize   int          `json:"chunk_size,omitempty"`
}

type roleRecord struct {
	Name   string    `json:"name"`
	Task   signature `json:"task"`
	First  int       `json:"first"` // its first input or member
	Count  int       `json:"count"`
	Server bool      `json:"server,omitempty"`
}

// workerRole is the one role of a job.
const workerRole = "worker"

func (m *manifest) chunks() int { return (m.Inputs + m.ChunkSize - 1) / m.ChunkSize }

// span returns the first input of a chunk, and the one after its last.
func (m *manifest) span(chunk int) (first, end int) {
	return chunk * m.ChunkSize, min((chunk+1)*m.ChunkSize, m.Inputs)
}

// role returns the index of the role with that name.
func (m *manifest) role(name string) (int, error) {
	for i, r := range m.Roles {
		if r.Name == name {
			return i, nil
		}
	}
	return 0, fmt.Errorf("cluster: there is no role %q", name)
}

// roleOf returns the role of a member.
func (m *manifest) roleOf(member int) roleRecord {
	for _, r := range m.Roles {
		if member < r.First+r.Count {
			return r
		}
	}
	return m.Roles[0]
}

// launchRecord is stored before a launch is started. It lets a new driver start the same launch again, and tells
// each process what it is to do.
type launchRecord struct {
	// Run counts the times that the job was started or, after it had ended, resumed.
	Run      int                `json:"run"`
	Binary   string             `json:"binary"`
	Roles    []placement.Role   `json:"roles"`
	Strategy placement.Strategy `json:"strategy"`
	Priority int                `json:"priority,omitempty"`
	Policy   policy             `json:"policy"`
	Duties   []duty             `json:"duties,omitempty"` // of a job's processes, by index
}

// duty makes a process the next attempt of a worker.
type duty struct {
	Rank   int    `json:"rank"`
	Cause  State  `json:"cause"` // of the end of the attempt before
	Reason string `json:"reason,omitempty"`
	Chunks []int  `json:"chunks,omitempty"` // that the worker has claimed and not finished
}

// ending closes a run. Whoever writes it first decides how the run ended, and every process leaves on seeing it.
type ending struct {
	Outcome  Outcome     `json:"outcome"`
	Message  string      `json:"message,omitempty"`
	Input    *InputError `json:"input,omitempty"`
	Deadline bool        `json:"deadline,omitempty"`
	NoSpace  bool        `json:"no_space,omitempty"`
}

var errDeadline = fmt.Errorf("the job's deadline has passed: %w", context.DeadlineExceeded)

func endingOf(err error) ending {
	e := ending{Outcome: Abandoned, Deadline: errors.Is(err, errDeadline), NoSpace: isNoSpace(err)}
	e.Input, _ = errors.AsType[*InputError](err)
	switch {
	case err == nil:
		e.Outcome = Complete
	case errors.Is(err, ErrCancelled):
		e.Outcome = Cancelled
	case e.Input != nil:
		e.Message = e.Input.describe()
	default:
		e.Message = err.Error()
	}
	return e
}

func (e *ending) err() error {
	var cause error
	switch {
	case e.Outcome == Complete:
		return nil
	case e.Outcome == Cancelled:
		return ErrCancelled
	case e.Input != nil:
		cause = e.Input
	case e.Deadline:
		cause = errDeadline
	case e.NoSpace:
		cause = syscall.ENOSPC
	}
	return &jobError{message: e.Message, cause: cause}
}

// store is a job directory.
type store struct{ *shareddir.Dir }

type envelope[T any] struct {
	Version int `json:"version"`
	Record  T   `json:"record"`
}

func marshalRecord(v any) ([]byte, error) { return json.Marshal(envelope[any]{formatVersion, v}) }

// commit writes a record, or returns fs.ErrExist.
func (s store) commit(name string, v any) error {
	data, err := marshalRecord(v)
	if err != nil {
		return err
	}
	return s.Commit(name, data)
}

// replace writes a record in place of any that is there.
func (s store) replace(name string, v any) error {
	data, err := marshalRecord(v)
	if err != nil {
		return err
	}
	return s.Replace(name, data)
}

// readRecord returns nil if there is no such record.
func readRecord[T any](s store, name string) (*T, error) {
	data, err := s.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var e envelope[T]
	err = json.Unmarshal(data, &e)
	var head struct{ Version int }
	if e.Version > formatVersion || err != nil && json.Unmarshal(data, &head) == nil && head.Version > formatVersion {
		return nil, fmt.Errorf("%s: %w", s.Path(name), frame.ErrNewer)
	}
	if err == nil && e.Version == 0 {
		err = errors.New("it has no format version")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", s.Path(name), err)
	}
	return &e.Record, nil
}

// manifest returns nil if the directory holds no job.
func (s store) manifest() (*manifest, error) {
	m, err := readRecord[manifest](s, manifestFile)
	if m != nil && (len(m.Roles) == 0 || m.Inputs < 0 || !m.Group && m.ChunkSize < 1) {
		return nil, fmt.Errorf("%s is damaged", s.Path(manifestFile))
	}
	return m, err
}

func launchName(number int) string { return "launches/" + strconv.Itoa(number) + ".json" }
func endingName(run int) string    { return "endings/" + strconv.Itoa(run) + ".json" }
func claimName(chunk int) string   { return claimsDir + "/" + strconv.Itoa(chunk) }

func beatName(p Process) string { return fmt.Sprintf("beats/%s-%d.%d", p.Role, p.Index, p.Launch) }

// ending returns nil while the run goes on.
func (s store) ending(run int) (*ending, error) { return readRecord[ending](s, endingName(run)) }

// end closes a run because of cause, unless it is closed already.
func (s store) end(run int, cause error) error {
	return ignoreExists(s.commit(endingName(run), endingOf(cause)))
}

// deadline returns the latest driver's [Options.Deadline].
func (s store) deadline() (time.Time, error) {
	deadline, err := readRecord[time.Time](s, deadlineFile)
	if deadline == nil {
		return time.Time{}, err
	}
	return *deadline, nil
}

func (s store) setDeadline(deadline time.Time) error {
	if deadline.IsZero() {
		return s.Remove(deadlineFile)
	}
	return s.replace(deadlineFile, deadline)
}

func ignoreExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// owner returns the rank of the worker that has claimed a chunk, or -1.
func (s store) owner(chunk int) (int, error) {
	owner, err := s.Owner(claimName(chunk))
	if errors.Is(err, fs.ErrNotExist) {
		return -1, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(owner)
}
