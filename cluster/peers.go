package cluster

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"strconv"
	"sync"
	"time"
)

var errNoGroup = errors.New("cluster: the task is not running in a group")

// barrierPoll bounds how late a member may leave a barrier.
const barrierPoll = 100 * time.Millisecond

// seat is a member's place in one round.
type seat struct {
	round, member int
	self          Peer

	mu       sync.Mutex
	barriers map[uint64]int // how often the member has reached each
}

// Ready tells the group that this server takes requests, at an address of its choice: as a rule [Worker.Host] and a
// port. Only the first call of an attempt counts.
func (w *Worker) Ready(address string) error {
	if w.seat == nil {
		return errNoGroup
	}
	self := w.seat.self
	self.Address = address
	return prefixed(ignoreExists(store{w.session.Unsynced()}.commit(addressName(w.seat.round, w.seat.member), self)))
}

// Peers returns the members of a role, by rank. If they are servers, it waits until all are ready.
func (w *Worker) Peers(ctx context.Context, role string) ([]Peer, error) {
	if w.seat == nil {
		return nil, errNoGroup
	}
	job := w.session.job
	i, err := job.role(role)
	if err != nil {
		return nil, err
	}
	var peers []Peer
	err = w.session.Await(ctx, longestPoll, func() (bool, error) {
		for r := job.Roles[i]; len(peers) < r.Count; {
			peer, err := w.session.peer(job, w.seat.round, r.First+len(peers))
			if peer == nil {
				return false, err
			}
			peers = append(peers, *peer)
		}
		return true, nil
	})
	if err != nil {
		return nil, fmt.Errorf("cluster: waiting for role %s: %w", role, err)
	}
	return peers, nil
}

// Secret returns 32 random bytes that the group's members and [Group.Secret] share through the job directory.
func (w *Worker) Secret() ([]byte, error) {
	if w.seat == nil {
		return nil, errNoGroup
	}
	secret, err := w.session.Read(secretFile)
	return secret, prefixed(err)
}

// Barrier waits until every member of the roles has called it, with the same roles, as often as this member has. With
// no roles it is for all members that are not servers. It is an error if one of them returns instead.
func (w *Worker) Barrier(ctx context.Context, roles ...string) error {
	if w.seat == nil {
		return errNoGroup
	}
	members, key, err := w.session.job.party(roles, w.Role)
	if err != nil {
		return err
	}
	w.seat.mu.Lock()
	if w.seat.barriers == nil {
		w.seat.barriers = map[uint64]int{}
	}
	w.seat.barriers[key]++
	count := w.seat.barriers[key]
	// One counter for each member, so that the directory does not grow with the number of barriers.
	name := func(member int) string { return fmt.Sprintf("%s/barrier-%x-%d", roundDir(w.seat.round), key, member) }
	err = w.session.Unsynced().Replace(name(w.seat.member), []byte(strconv.Itoa(count)))
	w.seat.mu.Unlock()
	if err != nil {
		return prefixed(err)
	}
	err = w.session.Await(ctx, barrierPoll, func() (bool, error) {
		for ; len(members) > 0; members = members[1:] {
			if reached, err := w.hasReached(members[0], name(members[0]), count); !reached {
				return false, err
			}
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("cluster: barrier %d: %w", count, err)
	}
	return nil
}

func (w *Worker) hasReached(member int, counter string, count int) (bool, error) {
	finished, err := w.session.Exists(resultName(w.seat.round, member))
	if err != nil {
		return false, err
	}
	data, err := w.session.Read(counter)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if reached, _ := strconv.Atoi(string(data)); reached >= count || !finished {
		return reached >= count, nil
	}
	role := w.session.job.roleOf(member)
	return false, fmt.Errorf("%s %d returned without reaching it", role.Name, member-role.First)
}

// party returns the members that meet at a barrier of the roles, and a key for that set. caller must be among them.
func (m *manifest) party(roles []string, caller string) (members []int, key uint64, err error) {
	named := map[string]bool{}
	for _, role := range roles {
		if _, err := m.role(role); err != nil {
			return nil, 0, err
		}
		named[role] = true
	}
	hash, included := fnv.New64a(), false
	for _, r := range m.Roles {
		if named[r.Name] || len(roles) == 0 && !r.Server {
			fmt.Fprintln(hash, r.Name)
			included = included || r.Name == caller
			for rank := range r.Count {
				members = append(members, r.First+rank)
			}
		}
	}
	if !included {
		return nil, 0, fmt.Errorf("cluster: role %s is not among those of the barrier", caller)
	}
	return members, hash.Sum64(), nil
}
