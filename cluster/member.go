package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/internal/shareddir"
)

var errRoundOver = errors.New("the group is restarting")

// member is one process of a group. It joins round after round, until the group is done or its seat is taken.
type member struct {
	*session
	rounds rounds
	self   Peer
	index  int // among the members of all roles
	input  []byte
}

func (s *session) runMember(ctx context.Context) error {
	inputs, err := journal.OpenInputs(s.Dir)
	if err != nil {
		return Permanent(err)
	}
	input, err := inputs.Chunk(s.role)
	if err = errors.Join(err, inputs.Close()); err != nil {
		return Permanent(err)
	}
	m := &member{
		session: s,
		rounds:  rounds{store: s.store, job: s.job},
		self:    Peer{Role: s.process.Role, Rank: s.process.Index, Node: s.node, Host: s.host},
		index:   s.job.Roles[s.role].First + s.process.Index,
		input:   input,
	}
	for fresh := true; ; fresh = false {
		if err := m.join(fresh); err != nil {
			return err
		}
		if err := m.play(ctx); !errors.Is(err, errRoundOver) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// join takes the member's seat in the latest round. A fresh process that finds its seat taken was restarted by the
// engine, and so restarts the group. An old one that finds it taken has been replaced.
func (m *member) join(fresh bool) error {
	for {
		if err := m.rounds.catchUp(); err != nil {
			return err
		}
		switch r := m.rounds.latest; {
		case r.Done:
			return errRunEnded
		case r.Launch != m.process.Launch:
			return errSuperseded
		case !fresh || !r.Suspect:
			err := store{m.Unsynced()}.commit(seatName(m.rounds.number, m.index), m.self)
			if !errors.Is(err, fs.ErrExist) {
				return err
			}
			if !fresh {
				return errSuperseded
			}
		}
		if err := m.restart(death{Cause: Preempted, Member: m.index, Reason: m.process.String() + " was restarted"}); err != nil {
			return err
		}
	}
}

func (m *member) restart(d death) error {
	formed, err := m.rounds.formed()
	if err == nil {
		_, err = m.rounds.open(m.rounds.latest.next(formed, d))
	}
	return err
}

// play takes part in the round that the member has joined. It returns errRoundOver when there is a next one.
func (m *member) play(ctx context.Context) error {
	number, r := m.rounds.number, m.rounds.latest
	if m.launch.Policy.spent(r.Charged) {
		return Permanent(m.job.blame(r.death, r.Charged))
	}
	if err := m.awaitAll(ctx, seatName); err != nil {
		return err
	}
	if charged := r.confirmed(); m.launch.Policy.spent(charged) {
		return Permanent(m.job.blame(r.death, charged))
	} else if r.Suspect {
		if err := shareddir.Sleep(ctx, m.launch.Policy.pause(charged.Failures)); err != nil {
			return err
		}
	}

	result, taskErr, err := m.perform(ctx, number, r.Attempt)
	switch {
	case err != nil:
		return err
	case taskErr != nil:
		fmt.Fprintf(logWriter{m.session}, "cluster: attempt %d: %v\n", r.Attempt, taskErr)
		cause := causeOf(taskErr)
		d := death{Cause: cause, Member: m.index, Reason: taskErr.Error(), Suspect: cause == Failed}
		if isPermanent(taskErr) {
			return Permanent(m.job.blame(d, r.confirmed().plus(Failed)))
		}
		if err := m.restart(d); err != nil {
			return err
		}
		return errRoundOver
	}
	b := journal.Builder{Header: journal.Header{Run: r.Run, Launch: r.Launch, Attempt: r.Attempt}}
	b.Add(m.index, result, false)
	if err := b.Commit(m.Dir, resultName(number, m.index)); err != nil {
		return err
	}
	// The member stays, since it must run again if another fails.
	if err := m.awaitAll(ctx, resultName); err != nil {
		return err
	}
	r.Done = true
	if _, err := m.rounds.open(r); err != nil {
		return err
	}
	return errRoundOver
}

// awaitAll waits until every member has a file of that kind in the round.
func (m *member) awaitAll(ctx context.Context, name func(round, member int) string) error {
	next := 0
	return m.Await(ctx, longestPoll, func() (_ bool, err error) {
		if err := m.checkRound(m.rounds.number); err != nil {
			return false, err
		}
		next, err = m.firstMissing(name, m.rounds.number, next, m.job.Inputs)
		return next == m.job.Inputs, err
	})
}

func (m *member) checkRound(number int) error {
	over, err := m.Exists(roundName(number + 1))
	if over {
		return errRoundOver
	}
	return err
}

// perform runs the task, and cancels it if the round ends or, for a server, its clients have finished. taskErr is a
// failure of the task's own, and err anything that cut it short.
func (m *member) perform(ctx context.Context, number, attempt int) (result []byte, taskErr, err error) {
	role := m.job.Roles[m.role]
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		cancel(m.Await(ctx, longestPoll, func() (bool, error) {
			if err := m.checkRound(number); err != nil || !role.Server {
				return false, err
			}
			return false, m.checkClients(number)
		}))
	})
	defer m.insist(ctx, "its context ended")()

	seat := &seat{round: number, member: m.index, self: m.self}
	w := &Worker{Role: role.Name, Rank: m.self.Rank, Ranks: role.Count, Input: m.index, Attempt: attempt, seat: seat}
	result, _, taskErr = m.attempt(ctx, w, !role.Server, m.input, nil)
	// A task that was cut short may return nil, with a result that is not whole.
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, ErrServerStopped) {
		return nil, nil, cause
	}
	return result, taskErr, nil
}

// checkClients returns ErrServerStopped once all that are not servers have finished or, if all are, on [Group.Stop].
func (m *member) checkClients(number int) error {
	if !slices.ContainsFunc(m.job.Roles, func(r roleRecord) bool { return !r.Server && r.Count > 0 }) {
		if stop, err := m.Exists(stopName(m.launch.Run)); !stop {
			return err
		}
	}
	for _, r := range m.job.Roles {
		if r.Server {
			continue
		}
		if missing, err := m.firstMissing(resultName, number, r.First, r.First+r.Count); missing < r.First+r.Count {
			return err
		}
	}
	return ErrServerStopped
}
