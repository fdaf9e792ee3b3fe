// Package proctree follows a process and its descendants, and measures their
// memory. On Linux it reads /proc itself and holds nothing open between calls:
// gopsutil keeps a descriptor for each process until the next collection, so a
// sampler built on it would cause the growth that it looks for.
package proctree

import (
	"errors"
	"slices"
)

// ErrGone says that no process of a tree is left.
var ErrGone = errors.New("no such process")

// A Process is one process at one moment.
type Process struct {
	PID, Parent int
	Name        string
	Threads     int
	RSS         int64 // bytes

	started uint64 // tells a process from a later one with its PID
	group   int    // its process group, if known
	zombie  bool
}

// A Tree is a process and its descendants. One that was seen once stays a member
// after its parent ends, and on Linux so does any orphan in a process group that
// a member leads. A Tree is not safe for concurrent use.
type Tree struct {
	root     int
	members  map[int]uint64 // PID to start time; nil before the first look
	outsider map[int]bool   // processes that need no second look
	looks    int
	zombies  []Process
}

// forgetEvery bounds, in looks, how long a member that reuses an outsider's PID goes unseen.
const forgetEvery = 64

// New returns the tree under pid. It reads nothing yet.
func New(pid int) *Tree { return &Tree{root: pid} }

// Processes returns the live members in order of PID, or [ErrGone]. Zombies do not count.
func (t *Tree) Processes() ([]Process, error) {
	pids, err := listPIDs()
	if err != nil {
		return nil, err
	}
	if t.looks++; t.looks%forgetEvery == 0 {
		t.outsider = nil
	}
	outsider := make(map[int]bool, len(pids))
	children, followers := map[int][]Process{}, map[int][]Process{}
	var found []Process
	for _, pid := range pids {
		if t.outsider[pid] {
			outsider[pid] = true
			continue
		}
		p, err := read(pid)
		if err != nil {
			continue // it ended after the listing
		}
		if started, known := t.members[pid]; known && started == p.started || t.members == nil && pid == t.root {
			found = append(found, p)
		} else {
			children[p.Parent] = append(children[p.Parent], p)
			followers[p.group] = append(followers[p.group], p)
			outsider[pid] = true
		}
	}
	t.members, t.outsider, t.zombies = make(map[int]uint64, len(found)), outsider, nil
	var live []Process
	for i := 0; i < len(found); i++ {
		p := found[i]
		if _, seen := t.members[p.PID]; seen {
			continue
		}
		t.members[p.PID] = p.started
		delete(outsider, p.PID)
		if p.zombie {
			t.zombies = append(t.zombies, p)
		} else {
			live = append(live, p)
		}
		found = append(found, children[p.PID]...)
		for _, follower := range followers[p.PID] {
			if follower.Parent != p.Parent { // a shell puts a whole pipeline in one group
				found = append(found, follower)
			}
		}
	}
	if len(live) == 0 {
		return nil, ErrGone
	}
	slices.SortFunc(live, func(a, b Process) int { return a.PID - b.PID })
	return live, nil
}

// Zombies returns the members that, at the last look, had ended and not been waited for.
func (t *Tree) Zombies() []Process { return t.zombies }

// Memory returns the bytes that the tree holds: the sum of its members' PSS, so that
// shared pages count once, with the RSS of any member whose PSS cannot be read.
func (t *Tree) Memory() (int64, error) {
	processes, err := t.Processes()
	var total int64
	for _, p := range processes {
		pss, err := PSS(p.PID)
		if err != nil {
			pss = p.RSS
		}
		total += pss
	}
	return total, err
}
