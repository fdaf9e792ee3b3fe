package slurm

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster"
)

// A noteKey is the start of a note's file name, KIND.RUN.ROLE.INDEX.VALUE.
type noteKey struct {
	kind  string
	run   int
	role  string
	index int
}

type note struct{ file, value string }

// members narrows the status of a group's allocation to each member. A member's failure counts only once the
// allocation has ended, for until then it may be the first sign of a preemption.
func (p *page) members(all cluster.Status) ([]cluster.Status, error) {
	names, err := p.book.dir().List(".")
	if err != nil {
		return nil, err
	}
	notes := make(map[noteKey]note)
	for _, name := range names {
		if f := strings.SplitN(name, ".", 5); len(f) == 5 {
			key := noteKey{f[0], number(f[1], 0), f[2], number(f[3], 0)}
			notes[key] = note{name, f[4]}
			if all.Reason == forgotten {
				all.Restarts = max(all.Restarts, key.run)
			}
		}
	}
	culprit, blamed := p.culprit(all)

	var statuses []cluster.Status
	for _, role := range p.plan.Roles {
		for index := range role.Count {
			s := all
			s.Process, s.Node, s.Started = p.process(role.Name, index), "", time.Time{}
			started, hasStarted := notes[noteKey{"started", all.Restarts, role.Name, index}]
			done, isDone := notes[noteKey{"done", all.Restarts, role.Name, index}]
			if hasStarted && all.State != cluster.Pending {
				s.Node, s.Started = started.value, p.written(started, s.Placed)
			}
			switch {
			case isDone && all.State != cluster.Pending:
				s.State, s.ExitCode, s.Reason, s.Finished = cluster.Done, 0, "", p.written(done, s.Started)
			case all.State == cluster.Running && !hasStarted:
				s.State = cluster.Pending
			case blamed && s.Process == culprit.Process:
				s.State, s.ExitCode, s.Reason = culprit.State, culprit.ExitCode, culprit.Reason
			case blamed:
				s.State, s.ExitCode, s.Reason = cluster.Stopped, 0, fmt.Sprintf("%s %d ended first", culprit.Role, culprit.Index)
			}
			if s.State.Ended() && s.Finished.Before(s.Started) { // Slurm counts in whole seconds
				s.Finished = s.Started
			}
			statuses = append(statuses, s)
		}
	}
	return statuses, nil
}

// culprit returns the member whose failure ended the allocation, if that is how it ended.
func (p *page) culprit(all cluster.Status) (s cluster.Status, ok bool) {
	if all.State != cluster.Failed && all.State != cluster.OutOfMemory && all.Reason != forgotten {
		return s, false
	}
	link, _ := p.book.dir().Owner(fmt.Sprint("failed.", all.Restarts))
	f := strings.Split(link, ".")
	if len(f) != 3 {
		return s, false
	}
	code := number(f[2], 1)
	s = cluster.Status{Process: p.process(f[0], number(f[1], 0)), State: stateOf(code), ExitCode: code, Reason: "exit status " + f[2]}
	if all.State == cluster.OutOfMemory || code == exitKilled && p.sawOutOfMemory() {
		s.State, s.Reason = cluster.OutOfMemory, "OUT_OF_MEMORY"
	}
	return s, true
}

// sawOutOfMemory reads srun's word for it: a job's own state tells only of its batch script.
func (p *page) sawOutOfMemory() bool {
	log, _ := p.book.dir().Read(stepLog)
	return strings.Contains(string(log), ": Out Of Memory")
}

// written returns when a note was left, by the file server's clock, but not before what led to it.
func (p *page) written(n note, earliest time.Time) time.Time {
	if info, err := os.Stat(p.book.path(n.file)); err == nil && info.ModTime().After(earliest) {
		return info.ModTime()
	}
	return earliest
}
