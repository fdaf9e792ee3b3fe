package cluster

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/millrace/millrace/cluster/placement"
)

// A Backend starts processes and says how each ended. It knows nothing of inputs, chunks or retries. It must be safe
// for concurrent use by many jobs. clustertest.TestBackend checks what is promised here.
type Backend interface {
	// Nodes returns the machines that work may run on now, from which a job takes its default number of workers.
	// A backend that may not ask returns errors.ErrUnsupported.
	Nodes(ctx context.Context) ([]placement.Node, error)

	// Start hands a launch to the engine, and returns without waiting for it to be placed. If the engine already has
	// that launch of that job, even from another driver, Start does nothing. A request that is known never to fit is
	// an error.
	Start(ctx context.Context, l Launch) error

	// Watch yields the status of each process of the job that the engine has, and then every change, those of later
	// launches included, until ctx ends. It may repeat a status or skip to a later one. It rides out an engine that
	// is away for a while; an error that it yields is its last.
	Watch(ctx context.Context, job JobRef) iter.Seq2[Status, error]

	// Stop ends a process for good, pending or running, without waiting: SIGTERM, then SIGKILL after a grace period.
	// It may stop the rest of a launch that is [Launch.Together]. A process that has ended or is unknown is no error.
	Stop(ctx context.Context, p Process) error

	// Remove stops all of a job's processes and deletes what the engine holds of it. It leaves the job directory, and
	// the job may start further launches afterwards. An unknown job is no error. A backend whose processes run on the
	// driver's machine waits for them to end.
	Remove(ctx context.Context, job JobRef) error
}

// The variables that a backend sets in each process, on top of [Launch.Env].
const (
	EnvRole  = "MILLRACE_ROLE"  // the name of the process's role
	EnvIndex = "MILLRACE_INDEX" // its index within that role, from 0
	EnvNode  = "MILLRACE_NODE"  // the engine's name for its node; if unset, the host name
	EnvHost  = "MILLRACE_HOST"  // the name or IP address at which its peers reach it; if unset, the host name
	EnvDir   = "MILLRACE_DIR"   // the job directory; Launch.Env has it, so set it only where the path differs
)

// ExitTerminated is the exit status of a worker that was sent SIGTERM and has committed what it had finished.
const ExitTerminated = 143

// JobRef names a job to a backend.
type JobRef struct {
	// ID is different for every job directory. It is at most 24 lower-case letters, digits and hyphens, and starts
	// with a letter.
	ID string `json:"id"`
	// Dir is the job directory's absolute path. A backend may keep files in a folder of its own name there.
	Dir string `json:"dir"`
}

// A Launch is a number of processes that all run one command.
type Launch struct {
	Job JobRef
	// Number counts a job's launches from 1. It is stored before the launch is started.
	Number int
	// Request says how many processes of each role there are, and what each needs. Role names are at most 20
	// lower-case letters, digits and hyphens, and start with a letter. No role is empty.
	placement.Request
	// Together says that the processes are a group, to be placed all at once or not at all. Otherwise there is one
	// role, and each of its processes starts when there is room for it.
	Together bool
	// Command is the program and its arguments. The program is a path on the driver's machine, as a rule the driver's
	// own binary: a backend that runs it elsewhere copies it to shared storage. Workers write their own logs to the
	// job directory, so their output matters only if they die as they start.
	Command []string
	// Env holds KEY=value pairs to add to each process's environment.
	Env []string
	// Retriable says that the processes are replaced if they run out of memory, so they are the first to be killed
	// when a node runs short.
	Retriable bool
	// Temporary says that the job directory is a temporary one on the driver's machine, which is of no use once the
	// driver has gone. A backend that runs processes elsewhere refuses the launch.
	Temporary bool
	// Run does what Command would, for a backend that only simulates processes. Its context stands for SIGTERM.
	Run func(ctx context.Context, p Process) error
}

// Processes returns the launch's processes, role by role.
func (l Launch) Processes() []Process {
	var all []Process
	for _, role := range l.Roles {
		for i := range role.Count {
			all = append(all, Process{Job: l.Job, Launch: l.Number, Role: role.Name, Index: i})
		}
	}
	return all
}

// Process names one process of a launch. It stays the same when the engine restarts the process. It is comparable.
type Process struct {
	Job    JobRef `json:"-"`
	Launch int    `json:"launch"`
	Role   string `json:"role"`
	Index  int    `json:"index"` // within the role
}

// String returns a name such as "worker 3 of launch 1".
func (p Process) String() string { return fmt.Sprintf("%s %d of launch %d", p.Role, p.Index, p.Launch) }

// Status is what an engine knows of one process.
type Status struct {
	Process
	// State never changes once it has ended. An engine that restarts a preempted process by itself reports Pending
	// again, with one more in Restarts, and the driver leaves it alone.
	State    State `json:"state"`
	Restarts int   `json:"restarts,omitempty"`
	// Node is empty until the process is placed.
	Node string `json:"node,omitempty"`
	// ExitCode is the exit status of a process that has ended, or 128 plus the signal that killed it.
	ExitCode int `json:"exit_code,omitempty"`
	// Reason is the engine's own account of why the process waits or how it ended.
	Reason string `json:"reason,omitempty"`

	// The times are the engine's, and zero for what has not happened. A process that is placed but not yet started
	// (its image is being pulled, say) is Pending.
	Submitted time.Time `json:"submitted,omitzero"`
	Placed    time.Time `json:"placed,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
}

// String returns a line such as "worker 3 of launch 1 (failed, exit status 2) on gpu-0", and the reason if there is one.
func (s Status) String() string {
	text := fmt.Sprintf("%v (%v", s.Process, s.State)
	if s.ExitCode != 0 {
		text += fmt.Sprint(", exit status ", s.ExitCode)
	}
	if text += ")"; s.Node != "" {
		text += " on " + s.Node
	}
	if s.Reason != "" {
		text += ": " + s.Reason
	}
	return text
}

// State is where a process is in its life.
type State int

// The states of a process. All from Done on have ended.
const (
	Pending     State = iota // waits for room, or is placed and about to start
	Running                  // has started
	Done                     // exited with status 0
	Failed                   // exited otherwise, or crashed
	OutOfMemory              // was killed for the memory that it or its node used
	Preempted                // was told to make room, and the engine will not restart it
	Lost                     // was killed from outside or went with its node, or the engine has forgotten it
	Stopped                  // was ended by Stop or Remove, or because another of its group ended
	Rejected                 // could not be started, and another try would fare no better
)

var stateNames = []string{"pending", "running", "done", "failed", "out of memory", "preempted", "lost", "stopped", "rejected"}

// Ended reports whether the state is final.
func (s State) Ended() bool { return s >= Done }

// String returns the state's name in lower case.
func (s State) String() string {
	if s < 0 || int(s) >= len(stateNames) {
		return fmt.Sprintf("state %d", int(s))
	}
	return stateNames[s]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText sets the state from its name.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames, string(text))
	if i < 0 {
		return fmt.Errorf("cluster: unknown state %q", text)
	}
	*s = State(i)
	return nil
}
