package cluster

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/cluster/internal/journal"
)

// view is what has been read of a job directory. A driver keeps it fresh; without one, whoever asks does. Nothing
// waits for a backend or for the caller while mu is held.
type view struct {
	store store
	job   *manifest
	ref   JobRef

	mu        sync.Mutex
	launches  []*launchRecord
	ranks     int            // of all workers that were ever launched
	ending    *ending        // of the latest run, or nil
	index     *journal.Index // nil for a group
	rounds    rounds
	processes map[Process]Status

	// The driver's word on how the job ended, given once it has tidied up.
	over    bool
	retired bool // the driver will run nothing again
	err     error
	changed chan struct{} // closed and replaced at each change
}

func newView(s store, job *manifest) *view {
	v := &view{
		store: s, job: job, ref: JobRef{ID: job.ID, Dir: s.Path(".")},
		rounds: rounds{store: s, job: job}, processes: map[Process]Status{}, changed: make(chan struct{}),
	}
	if !job.Group {
		v.index = journal.NewIndex(s.Dir, job.Inputs, job.ChunkSize)
	}
	return v
}

// locked runs f with the view to itself.
func (v *view) locked(f func() error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return f()
}

// The other methods need mu.

func (v *view) announce() {
	close(v.changed)
	v.changed = make(chan struct{})
}

func (v *view) run() int {
	if len(v.launches) == 0 {
		return 1
	}
	return v.launches[len(v.launches)-1].Run
}

func (v *view) addLaunch(l *launchRecord) {
	v.launches, v.ending = append(v.launches, l), nil
	for _, d := range l.Duties {
		v.ranks = max(v.ranks, d.Rank+1)
	}
}

// reload reads what a driver writes, and then what workers do.
func (v *view) reload() error {
	for {
		l, err := readRecord[launchRecord](v.store, launchName(len(v.launches)+1))
		if err != nil {
			return err
		}
		if l == nil {
			break
		}
		v.addLaunch(l)
	}
	return v.refresh()
}

// refresh reads what workers write. The ending comes first, so that all that was committed before it is seen too.
func (v *view) refresh() (err error) {
	if v.ending, err = v.store.ending(v.run()); err != nil {
		return err
	}
	there, err := v.store.Exists(manifestFile)
	if err != nil {
		return err
	}
	if !there {
		v.ending = &ending{Outcome: Cancelled}
		return nil
	}
	if v.index != nil {
		return v.index.Poll(v.ranks)
	}
	return v.rounds.catchUp()
}

// loadProcesses reads what a driver last knew of the processes. That record is not synced, so a power cut may spoil
// it, and nothing depends on it.
func (v *view) loadProcesses() {
	stored, _ := readRecord[[]Status](v.store, statusFile)
	if stored == nil {
		return
	}
	for _, s := range *stored {
		s.Job = v.ref
		v.processes[s.Process] = s
	}
}

func (v *view) sortedProcesses() []Status {
	return slices.SortedFunc(maps.Values(v.processes), func(a, b Status) int {
		return cmp.Or(a.Launch-b.Launch, cmp.Compare(a.Role, b.Role), a.Index-b.Index)
	})
}

func (v *view) complete() bool {
	if v.index != nil {
		return v.index.Complete()
	}
	return v.rounds.latest.Done
}

// verdict says how the job ended, by the directory alone.
func (v *view) verdict() (over bool, err error) {
	switch {
	case v.complete():
		return true, nil
	case v.ending != nil && v.ending.Outcome != Complete:
		return true, v.ending.err()
	}
	return false, nil
}

func (v *view) progress() (Progress, error) {
	p := Progress{Outcome: Unfinished, Total: v.job.Inputs}
	if over, err := v.verdict(); over {
		p.Outcome = endingOf(err).Outcome
	}
	for _, s := range v.processes {
		switch s.State {
		case Pending:
			p.Pending++
			p.Waiting = max(p.Waiting, s.Reason)
		case Running:
			p.Running++
		}
	}
	if v.index == nil {
		return p, v.rounds.count(&p)
	}
	p.Done, p.Failed = v.index.Done, v.index.Failed
	for _, w := range v.index.Workers() {
		p.Attempts += w.Last.Attempt
		p.Failures += w.Charges[Failed.String()]
		p.OutOfMemory += w.Charges[OutOfMemory.String()]
		p.Preemptions += w.Charges[Preempted.String()] + w.Charges[Lost.String()]
	}
	return p, nil
}
