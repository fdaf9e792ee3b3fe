package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/cluster"
)

const forgotten = "Slurm no longer knows the job"

// A page is the submissions that a launch's ledger held at one moment.
type page struct {
	book ledger
	plan plan
	ids  []string // by part; "" for one not yet submitted
}

// read returns nil for a launch that has no plan yet.
func (l ledger) read() (*page, error) {
	plan, ok, err := l.plan()
	if !ok {
		return nil, err
	}
	p := &page{book: l, plan: plan, ids: make([]string, plan.parts())}
	for part := range p.ids {
		if p.ids[part], err = l.id(part); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// statuses returns what can be said of the launch's processes, and what to cancel because it is reported as ended
// while Slurm still holds it.
func (p *page) statuses(rows map[target][]row) (statuses []cluster.Status, abandoned []string, err error) {
	count := p.plan.Roles[0].Count
	if p.plan.Together {
		count = 1
	}
	for index := range count {
		part, element := p.plan.locate(index)
		t := target{p.ids[part], element}
		s, known, holding := allocation(p.book.name(part), rows[t])
		if t.submission == "" || !known {
			continue
		}
		if holding {
			abandoned = append(abandoned, t.String())
		}
		if p.plan.Together {
			statuses, err = p.members(s)
			return statuses, abandoned, err
		}
		s.Process = p.process(p.plan.Roles[0].Name, index)
		statuses = append(statuses, s)
	}
	return statuses, abandoned, nil
}

func (p *page) process(role string, index int) cluster.Process {
	return cluster.Process{Job: p.book.job, Launch: p.book.launch, Role: role, Index: index}
}

// precedence says which component's state speaks for a heterogeneous job: the last. The other components are cancelled
// when the script ends, so any ending but that one is the true one.
var precedence = []cluster.State{
	cluster.Running, cluster.Pending, cluster.Lost, cluster.Done, cluster.Failed, cluster.OutOfMemory, cluster.Preempted, cluster.Rejected,
}

// allocation sums up the rows of one array element, or of one job's components.
func allocation(name string, rows []row) (s cluster.Status, known, holding bool) {
	s, rank := cluster.Status{State: cluster.Lost, Reason: forgotten}, -1
	for _, r := range rows {
		if r.name != name { // Slurm has given the id to another job
			continue
		}
		next, known := r.status()
		if !known {
			return s, false, false
		}
		if nextRank := slices.Index(precedence, next.State); nextRank > rank {
			s, rank = next, nextRank
		}
		holding = holding || !r.over()
	}
	return s, true, holding && s.State.Ended()
}

// explain adds to an ending what only the ledger knows: whether it was asked for, and the process's last words.
func (p *page) explain(s cluster.Status) cluster.Status {
	killed := s.State == cluster.Lost || s.State == cluster.Preempted
	if killed && (p.book.has(markStopped) || p.book.has(stoppedMark(s.Index))) {
		s.State, s.Reason = cluster.Stopped, ""
		return s
	}
	if s.State != cluster.Failed && s.State != cluster.Lost {
		return s
	}
	said, err := p.book.lastWords(logFile(s.Role, s.Index))
	if err != nil && p.plan.Together { // the member never started
		said, err = p.book.lastWords(stepLog)
	}
	switch {
	case s.ExitCode == exitNoDirectory && err != nil:
		s.State, s.ExitCode = cluster.Rejected, 0
		if anyLog(p.book.job) { // so it is one node's fault
			s.State = cluster.Lost
		}
		s.Reason = fmt.Sprintf("%s cannot see the job directory %s: it must be on storage that the nodes share", cmp.Or(s.Node, "a node"), p.book.job.Dir)
	case said != "":
		s.Reason += ": " + said
	}
	return s
}

// anyLog reports whether any of a job's scripts has reached its directory.
func anyLog(job cluster.JobRef) bool {
	books, _ := ledgers(job)
	return slices.ContainsFunc(books, func(l ledger) bool {
		names, _ := l.dir().List(".")
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".log") })
	})
}
