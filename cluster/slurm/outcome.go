package slurm

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/millrace/millrace/cluster"
)

const exitKilled = 128 + int(syscall.SIGKILL)

// endings are Slurm's final states. A worker that reaches its time limit did
// nothing wrong, and the next one goes on from what it committed.
var endings = map[string]cluster.State{
	"COMPLETED":     cluster.Done,
	"FAILED":        cluster.Failed,
	"OUT_OF_MEMORY": cluster.OutOfMemory,
	"PREEMPTED":     cluster.Preempted,
	"TIMEOUT":       cluster.Preempted,
	"CANCELLED":     cluster.Lost,
	"NODE_FAIL":     cluster.Lost,
	"BOOT_FAIL":     cluster.Lost,
	"DEADLINE":      cluster.Rejected,
}

var (
	// hopeless matches the reasons for which a pending job will never start in its partition. PartitionNodeLimit is
	// not among them, for it may also mean that nodes are down.
	hopeless = regexp.MustCompile(`^(Partition(Config|TimeLimit)|BadConstraints|(Account|QOS)NotAllowed|DependencyNeverSatisfied|(QOS|Assoc)Max.*Per(Job|Node).*|QOSMin.*)$`)
	// held matches those for which Slurm has given up requeueing it.
	held = regexp.MustCompile(`requeued[ _]held|^JobHoldMaxRequeue$`)
)

func (r row) over() bool {
	_, over := endings[r.state]
	return over
}

// status translates a row. It returns false while the job is completing, which
// may end in any state, a requeue included.
func (r row) status() (s cluster.Status, known bool) {
	s = cluster.Status{Restarts: r.restarts, Reason: r.reason, Submitted: r.submitted}
	state, over := endings[r.state]
	switch {
	case r.state == "COMPLETING":
		return s, false
	case r.state == "PENDING" && !strings.Contains(r.partition, ",") && hopeless.MatchString(r.reason):
		s.State, s.Reason = cluster.Rejected, "Slurm will never start it: "+r.reason
		return s, true
	case !over && held.MatchString(r.reason):
		s.State = cluster.Lost
		return s, true
	case r.state == "CONFIGURING":
		s.Node, s.Placed, s.Reason = r.node, r.started, r.state
		return s, true
	case r.state == "RUNNING" || r.state == "SIGNALING" || r.state == "RESIZING" || r.state == "STAGE_OUT":
		s.State, s.Node, s.Placed, s.Started = cluster.Running, r.node, r.started, r.started
		return s, true
	case !over: // pending or requeued; or suspended, when no heartbeat can be expected
		s.Reason = cmp.Or(r.reason, r.state)
		return s, true
	}

	s.State, s.Node, s.Finished = state, r.node, r.ended
	if r.node != "" {
		s.Placed, s.Started = r.started, r.started
	}
	if s.ExitCode = r.wait >> 8 & 0xff; r.wait&0x7f != 0 {
		s.ExitCode = 128 + r.wait&0x7f
	}
	switch state {
	case cluster.Done:
		s.Reason = ""
	case cluster.Failed:
		s.State, s.Reason = stateOf(s.ExitCode), fmt.Sprint("exit status ", s.ExitCode)
		if strings.Contains(r.reason, "LaunchFailure") && r.wait == 1 { // Slurm's own failure, not SIGHUP
			s.State, s.ExitCode, s.Reason = cluster.Lost, 0, r.reason
		}
	case cluster.OutOfMemory:
		s.ExitCode, s.Reason = exitKilled, r.state // squeue gives a code of Slurm's own
	default:
		s.Reason = strings.TrimSpace(r.state + " " + r.reason)
	}
	return s, true
}

// stateOf tells how a process that did not succeed ended from its exit status.
func stateOf(code int) cluster.State {
	switch code {
	case cluster.ExitTerminated:
		return cluster.Preempted
	case exitKilled:
		return cluster.Lost
	default:
		return cluster.Failed
	}
}
