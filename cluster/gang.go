package cluster

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/millrace/millrace/cluster/internal/journal"
)

// One death in a group brings on others, and the engine may report them in any order. The driver waits this long for
// the rest of the news, and longer if all that it has heard of are members that were stopped.
const (
	settle        = 50 * time.Millisecond
	settleStopped = 5 * time.Second
)

// gang plans a group: one launch at a time, which is replaced whole when any of its processes dies.
type gang struct {
	*driver
	members   []Process // of the launch that is under way, in the order of the manifest
	alarmed   time.Time // when the first of them was seen to have ended
	deaths    int       // in a row
	notBefore time.Time
}

func (g *gang) adopt() error {
	rounds := &g.view.rounds
	if rounds.latest.Done {
		if sound, err := g.resultsAreSound(); sound || err != nil {
			return err
		}
		g.logger.Warn("a member's result is damaged, so the group runs again")
	}
	if r := rounds.latest; r.Run == g.run && !r.Done {
		if r.Launch <= len(g.view.launches) {
			g.members = g.fleet.enlist(r.Launch)
		}
		for _, p := range g.members {
			g.fleet.want(p, true)
		}
		return nil
	}
	for { // Members of an earlier run may still be opening rounds.
		if opened, err := rounds.open(round{Run: g.run, Launch: len(g.view.launches) + 1, Attempt: 1}); opened || err != nil {
			return err
		}
	}
}

func (g *gang) resultsAreSound() (bool, error) {
	for member := range g.view.job.Inputs {
		_, err := g.view.rounds.result(member)
		if errors.Is(err, journal.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (g *gang) plan() (wake time.Time, err error) {
	if member, ended := g.culprit(); ended > 0 {
		status := g.view.processes[g.members[member]]
		if g.alarmed.IsZero() {
			g.alarmed = time.Now()
		}
		if wake = g.alarmed.Add(settle); status.State == Stopped {
			wake = g.alarmed.Add(settleStopped)
		}
		if ended < len(g.members) && time.Now().Before(wake) {
			return wake, nil
		}
		if err := g.disband(member, status); err != nil {
			return wake, err
		}
	}
	if g.members != nil || g.view.complete() {
		return time.Time{}, nil
	}
	if time.Now().Before(g.notBefore) {
		return g.notBefore, nil
	}
	g.members, err = g.fleet.launch(nil)
	return time.Time{}, err
}

// culprit returns how many members have ended, and the one whose end is least likely to be the echo of another's.
func (g *gang) culprit() (member, ended int) {
	telling := []State{Stopped, Done, Failed, Lost, Preempted, OutOfMemory, Rejected}
	most := -1
	for i, p := range g.members {
		weight := slices.Index(telling, g.view.processes[p].State)
		if weight >= 0 {
			ended++
		}
		if weight > most {
			member, most = i, weight
		}
	}
	return member, ended
}

// disband closes the round in which a member died, and dismisses the launch.
func (g *gang) disband(member int, status Status) error {
	for _, p := range g.members {
		if err := g.fleet.fatal(g.view.processes[p]); err != nil {
			return err
		}
	}
	d := death{Cause: causeOfDeath(status), Member: member, Reason: g.view.store.obituary(status)}
	g.logger.Warn("a member has ended, so the group restarts", "cause", d.Cause.String(), "detail", d.Reason)
	rounds := &g.view.rounds
	for opened := false; !opened; {
		if rounds.latest.Done {
			return nil
		}
		formed, err := rounds.formed()
		if err != nil {
			return err
		}
		next := rounds.latest.next(formed, d)
		next.Launch = len(g.view.launches) + 1
		if opened, err = rounds.open(next); err != nil {
			return err
		}
	}
	if charged := rounds.latest.Charged; g.policy.spent(charged) {
		return g.view.job.blame(d, charged)
	}
	for _, p := range g.members {
		g.fleet.dismiss(p)
	}
	if !status.Started.IsZero() && status.Finished.Sub(status.Started) > time.Duration(g.policy.MaxBackoff) {
		g.deaths = 0
	}
	g.deaths++
	g.members, g.alarmed, g.notBefore = nil, time.Time{}, time.Now().Add(g.policy.pauseBeforeReplacing(d.Cause, g.deaths))
	return nil
}
