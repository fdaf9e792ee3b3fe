package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/shareddir"
)

const (
	// startTries is how often a replacement is offered to an engine that fails, with a second more between each.
	startTries = 8
	// stopsPerStep keeps a slow engine from holding up results while many processes are dismissed.
	stopsPerStep = 32
)

// fleet is the processes that a driver wants in one run, and the calls to the backend that are due. Only dispatch,
// running and longestPause may be called without the view's lock.
type fleet struct {
	d         *driver
	wanted    map[Process]*vitals
	dismissed map[Process]bool
	toStart   []Launch
	toStop    []Process
	launched  bool // this driver has made a launch
	adopted   bool // an earlier driver's launches are among them
	changed   bool // since the statuses were last saved
	checked   time.Time
}

type vitals struct {
	pulse     *shareddir.Pulse // nil unless the process runs
	restarts  int
	inherited bool // from an earlier driver
}

func newFleet(d *driver) *fleet {
	return &fleet{d: d, wanted: map[Process]*vitals{}, dismissed: map[Process]bool{}}
}

// launch stores the next launch, to be started by dispatch, and returns its processes.
func (f *fleet) launch(duties []duty) ([]Process, error) {
	v, record := f.d.view, f.d.record(f.d.run, duties)
	err := v.store.commit(launchName(len(v.launches)+1), record)
	if errors.Is(err, fs.ErrExist) { // The lock did not hold across machines.
		return nil, fmt.Errorf("%w: %s", ErrHasDriver, v.ref.Dir)
	}
	if err != nil {
		return nil, err
	}
	v.addLaunch(record)
	f.launched = true
	processes := f.enlist(len(v.launches))
	for _, p := range processes {
		f.want(p, false)
	}
	return processes, nil
}

// enlist has dispatch start a launch that is stored, and returns its processes.
func (f *fleet) enlist(number int) []Process {
	d, record := f.d, f.d.view.launches[number-1]
	l := Launch{
		Job: d.view.ref, Number: number, Together: d.group,
		Request:   placement.Request{Roles: record.Roles, Strategy: record.Strategy, Priority: record.Priority},
		Env:       append(append([]string(nil), d.opts.Env...), EnvDir+"="+d.view.ref.Dir, envLaunch+"="+strconv.Itoa(number)),
		Retriable: record.Policy.Retries.OutOfMemory > 0, Temporary: d.dir.temporary,
		Run: simulate(d.backend, d.view.store, d.tasks),
	}
	f.toStart = append(f.toStart, l)
	return l.Processes()
}

func (f *fleet) want(p Process, inherited bool) {
	f.wanted[p] = &vitals{inherited: inherited}
	f.d.view.processes[p] = Status{Process: p}
	f.adopted, f.changed = f.adopted || inherited, true
}

// dismiss gives up a process, and has it stopped unless it has ended.
func (f *fleet) dismiss(p Process) {
	delete(f.wanted, p)
	if !f.d.view.processes[p].State.Ended() {
		f.stop(p)
	}
}

func (f *fleet) stop(p Process) {
	if !f.dismissed[p] {
		f.dismissed[p] = true
		f.toStop = append(f.toStop, p)
	}
}

// hear takes in a status from the engine.
func (f *fleet) hear(s Status) {
	s.Job = f.d.view.ref
	vitals := f.wanted[s.Process]
	if vitals == nil && !s.State.Ended() {
		f.stop(s.Process)
	}
	old := f.d.view.processes[s.Process]
	if old.State.Ended() {
		return
	}
	if s.State == Pending && s.Reason != "" && s.Reason != old.Reason && s.Index == 0 {
		f.d.logger.Info("a process waits", "process", s.Process.String(), "reason", s.Reason)
	}
	f.d.view.processes[s.Process], f.changed = s, true
	if vitals == nil {
		return
	}
	if s.Restarts > vitals.restarts {
		f.d.logger.Info("the engine has restarted a process", "process", s.Process.String(), "restarts", s.Restarts)
		vitals.pulse, vitals.restarts = nil, s.Restarts
	}
	if s.State != Running {
		vitals.pulse = nil
	} else if vitals.pulse == nil {
		vitals.pulse = f.d.view.store.Pulse(beatName(s.Process))
	}
}

// checkPulses takes for lost the processes that run, by the engine's account, and show no heartbeat.
func (f *fleet) checkPulses() error {
	if time.Since(f.checked) < f.d.policy.beat() {
		return nil
	}
	f.checked = time.Now()
	for p, vitals := range f.wanted {
		if vitals.pulse == nil {
			continue
		}
		silence, err := vitals.pulse.Silence()
		if err != nil {
			return err
		}
		if limit := time.Duration(f.d.policy.Silence); silence > limit {
			f.stop(p)
			f.writeOff(p, Lost, fmt.Sprintf("no heartbeat for %v", limit))
			vitals.pulse = nil
		}
	}
	return nil
}

func (f *fleet) writeOff(p Process, state State, reason string) {
	if s := f.d.view.processes[p]; !s.State.Ended() {
		s.State, s.Reason = state, reason
		if !s.Started.IsZero() {
			s.Finished = time.Now()
		}
		f.d.view.processes[p], f.changed = s, true
	}
}

// writeOffOthers closes the records of processes that an earlier driver left, and this one has no use for.
func (f *fleet) writeOffOthers() {
	for p := range f.d.view.processes {
		if f.wanted[p] == nil {
			f.writeOff(p, Lost, "its driver went away")
		}
	}
}

func (f *fleet) writeOffAll() {
	for p := range f.d.view.processes {
		f.writeOff(p, Stopped, "the job ended")
	}
}

// fatal returns an error if a process ended in a way that no replacement would mend.
func (f *fleet) fatal(s Status) error {
	switch {
	case s.State == Rejected:
		return errors.New(f.d.view.store.obituary(s))
	case s.ExitCode == exitNoSpace && !f.wanted[s.Process].inherited: // Room may have been made since.
		return errNoSpace(f.d.view.ref.Dir)
	}
	return nil
}

func (f *fleet) running() bool {
	for _, vitals := range f.wanted {
		if vitals.pulse != nil {
			return true
		}
	}
	return false
}

// longestPause is the most time between two looks at the directory. Little happens there while nothing runs.
func (f *fleet) longestPause() time.Duration {
	switch {
	case len(f.toStop) > stopsPerStep:
		return 0
	case f.running() || f.changed:
		return min(longestPoll, f.d.policy.beat())
	}
	return 5 * longestPoll
}

// dispatch makes the calls that are due, and tries each start so many times.
func (f *fleet) dispatch(ctx context.Context, tries int) error {
	n := min(len(f.toStop), stopsPerStep)
	for _, p := range f.toStop[:n] {
		if err := f.d.backend.Stop(ctx, p); err != nil { // It leaves by itself when it finds that it was replaced.
			f.d.logger.Warn("could not stop a process", "process", p.String(), "error", err)
		}
	}
	f.toStop = f.toStop[n:]
	for ; len(f.toStart) > 0; f.toStart = f.toStart[1:] {
		if err := f.start(ctx, f.toStart[0], tries); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) start(ctx context.Context, l Launch, tries int) error {
	l.Command = []string{"simulated"}
	if f.d.view.store.OnDisk() {
		var err error
		if l.Command[0], err = executable(); err != nil {
			return err
		}
	}
	f.d.logger.Info("starting processes", "launch", l.Number, "count", len(l.Processes()))
	for try := 1; ; try++ {
		err := f.d.backend.Start(ctx, l)
		if _, unfit := errors.AsType[*placement.UnfitError](err); err == nil || unfit || try == tries {
			return err
		}
		f.d.logger.Warn("could not start a launch; will try again", "launch", l.Number, "error", err)
		if err := shareddir.Sleep(ctx, time.Duration(try)*time.Second); err != nil {
			return err
		}
	}
}
