package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/millrace/millrace/cluster/internal/journal"
)

// round opens one try of a group, and closes the one before. Members and the driver all move a group on by committing
// the next round's record, so they agree on its history with or without a driver.
type round struct {
	Run     int   `json:"run"`
	Launch  int   `json:"launch"` // whose processes may join
	Attempt int   `json:"attempt"`
	Charged tally `json:"charged"`

	// Done says that every member of the round before has a result. Otherwise death says what ended it.
	Done bool `json:"done,omitempty"`
	death
}

// death is what ended a round.
type death struct {
	Cause  State  `json:"cause"`
	Member int    `json:"member"`
	Reason string `json:"reason,omitempty"`
	// Suspect marks a returned error. It is often only the echo of a peer's death, so it is charged only if all the
	// members prove to be alive, by joining this round from the same processes.
	Suspect bool `json:"suspect,omitempty"`
}

// next returns the round after r, which was ended by d. formed says whether all members had joined r.
func (r round) next(formed bool, d death) round {
	next := round{Run: r.Run, Launch: r.Launch, Attempt: r.Attempt, Charged: r.Charged, death: d}
	if formed {
		next.Attempt++
		next.Charged = r.confirmed()
	}
	started := formed || r.Suspect
	if !d.Suspect && (started || d.Cause == Failed || d.Cause == OutOfMemory) {
		next.Charged = next.Charged.plus(d.Cause)
	}
	return next
}

// confirmed returns the charges once all members have joined r.
func (r round) confirmed() tally {
	if r.Suspect {
		return r.Charged.plus(Failed)
	}
	return r.Charged
}

// blame returns the error of a group that is given up after d.
func (m *manifest) blame(d death, charged tally) *InputError {
	role := m.roleOf(d.Member)
	return &InputError{Role: role.Name, Index: d.Member - role.First, Cause: d.Cause, Attempts: charged.total(), Message: d.Reason}
}

func roundName(number int) string { return "rounds/" + strconv.Itoa(number) + ".json" }
func roundDir(number int) string  { return "rounds/" + strconv.Itoa(number) }

func seatName(round, member int) string    { return roundDir(round) + "/seat-" + strconv.Itoa(member) }
func addressName(round, member int) string { return roundDir(round) + "/ready-" + strconv.Itoa(member) }
func resultName(round, member int) string  { return roundDir(round) + "/result-" + strconv.Itoa(member) }
func stopName(run int) string              { return "rounds/stop-" + strconv.Itoa(run) }

// rounds follows a group's rounds.
type rounds struct {
	store  store
	job    *manifest
	number int // of the latest that was seen; 0 before the first
	latest round
}

func (r *rounds) catchUp() error {
	for {
		next, err := readRecord[round](r.store, roundName(r.number+1))
		if next == nil {
			return err
		}
		r.number, r.latest = r.number+1, *next
	}
}

// formed reports whether every member has joined the latest round.
func (r *rounds) formed() (bool, error) {
	missing, err := r.store.firstMissing(seatName, r.number, 0, r.job.Inputs)
	return missing == r.job.Inputs, err
}

// count fills in what the rounds say of the group's progress in its latest run.
func (r *rounds) count(p *Progress) error {
	formed, charged := r.latest.Done, r.latest.Charged
	if r.latest.Done {
		p.Done = r.job.Inputs
	} else {
		names, err := r.store.List(roundDir(r.number))
		if err != nil {
			return err
		}
		seats := 0
		for _, name := range names {
			if strings.HasPrefix(name, "seat-") {
				seats++
			} else if strings.HasPrefix(name, "result-") {
				p.Done++
			}
		}
		formed = seats == r.job.Inputs
	}
	if p.Attempts = max(r.latest.Attempt-1, 0); formed {
		p.Attempts, charged = r.latest.Attempt, r.latest.confirmed()
	}
	p.Failures, p.OutOfMemory, p.Preemptions = charged.Failures, charged.OutOfMemory, charged.Preemptions
	return nil
}

// result returns a member's result, once the group is done.
func (r *rounds) result(member int) ([]byte, error) {
	return journal.ReadSingle(r.store.Dir, resultName(r.number-1, member))
}

// open tries to commit the next round, catches up with whichever came first, and reports whether that was next.
func (r *rounds) open(next round) (bool, error) {
	err := r.store.commit(roundName(r.number+1), next)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	return err == nil, r.catchUp()
}

// firstMissing returns the first member from first on that has no file of that kind in a round, or end.
func (s store) firstMissing(name func(round, member int) string, round, first, end int) (int, error) {
	for ; first < end; first++ {
		if there, err := s.Exists(name(round, first)); !there {
			return first, err
		}
	}
	return end, nil
}

// Peer is a member of a group.
type Peer struct {
	Role string `json:"role"`
	Rank int    `json:"rank"`
	Node string `json:"node"`
	Host string `json:"host"`
	// Address is what a server gave to [Worker.Ready].
	Address string `json:"address,omitempty"`
}

// peer returns a member of a round, or nil if it has not joined or, being a server, is not ready.
func (s store) peer(job *manifest, round, member int) (*Peer, error) {
	role := job.roleOf(member)
	if !role.Server {
		return readRecord[Peer](s, seatName(round, member))
	}
	// Look for the result first, or a server that is ready and finishes between the two looks would seem never ready.
	finished, err := s.Exists(resultName(round, member))
	if err != nil {
		return nil, err
	}
	peer, err := readRecord[Peer](s, addressName(round, member))
	if peer == nil && err == nil && finished {
		err = fmt.Errorf("server %s %d returned without reporting that it was ready", role.Name, member-role.First)
	}
	return peer, err
}
