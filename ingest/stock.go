package ingest

import (
	"slices"
	"sync"
)

// A level is how much of something a loader keeps from one epoch to the next.
//
// What an epoch needs at its worst moment depends on timing. Keeping it all would
// ratchet up for ever more epochs, and keeping the last epoch's would follow the
// machine's load. Both look like a leak to a soak. So the first epochs set the
// level, and only one that is plainly of another kind has it set again.
type level struct {
	amount int64
	epochs int // that have had a say in it
}

const settlingEpochs = 3

// follow returns how much to keep of what is in hand after an epoch that needed so much.
func (l *level) follow(inHand, needed int64) int64 {
	switch {
	case needed > 2*l.amount || needed < l.amount/4:
		*l = level{needed, 1}
	case l.epochs < settlingEpochs:
		*l = level{inHand, l.epochs + 1}
	}
	return l.amount
}

// A stock keeps things for reuse. Unlike a sync.Pool it is not emptied by the
// collector, so a warm loader stays warm.
type stock[E any] struct {
	least, most int // that are kept

	mu    sync.Mutex
	items []*E
	idle  int // how many of them this epoch has not needed
	level level
}

// get returns nil if the stock is empty.
func (s *stock[E]) get() *E {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.items) - 1
	if last < 0 {
		return nil
	}
	item := s.items[last]
	s.items[last], s.items, s.idle = nil, s.items[:last], min(s.idle, last)
	return item
}

func (s *stock[E]) put(item *E) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.items) < s.most {
		s.items = append(s.items, item)
	}
}

// trim brings the stock down to its level after an epoch.
func (s *stock[E]) trim() {
	s.mu.Lock()
	defer s.mu.Unlock()
	keep := max(int(s.level.follow(int64(len(s.items)), int64(len(s.items)-s.idle))), s.least)
	s.items = slices.Delete(s.items, 0, max(len(s.items)-keep, 0))
	s.idle = len(s.items)
}
