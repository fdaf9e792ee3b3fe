package placement

import (
	"cmp"
	"slices"
)

// A search seats every member of one request in a ledger, or none.
type search struct {
	*ledger
	shape *shape
	seats []seat
	// allowed, if set, can veto a node that has room.
	allowed func(node int, d *demand) bool
	// only, if not empty, holds every node that may have room.
	only []int
	// used holds the nodes of a StrictSpread request's members.
	used map[int]bool
}

// begin readies the search, and returns the demands in the order to seat them.
func (s *search) begin() []*demand {
	s.seats = make([]seat, s.shape.members)
	if s.shape.strategy == StrictSpread {
		s.used = make(map[int]bool)
	}
	return s.order()
}

// run reports whether every member got a seat. If not, the ledger is as it was.
// It tries the layout that the strategy prefers, and then any that it allows.
func (s *search) run() bool {
	demands, several := s.begin(), s.shape.members > 1
	switch s.shape.strategy {
	case StrictPack:
		return s.together(demands)
	case Spread, StrictSpread:
		return s.inTurn(s.cursor, demands) || several && s.anyhow(demands)
	default:
		return several && s.together(demands) || s.anyhow(demands)
	}
}

// anyhow looks for any layout. What it finds does not depend on earlier calls,
// so a request that it seats in the empty ledger starts at the latest when the
// nodes are idle.
func (s *search) anyhow(demands []*demand) bool {
	if s.firstFit(demands) {
		return true
	}
	if !s.shape.tight {
		return false
	}
	tries := maxTries + s.shape.members
	return s.inTurn(0, demands) || s.backtrack(demands, 0, 0, &tries)
}

// maxTries bounds backtracking, for fitting several roles is bin packing.
const maxTries = 20_000

// backtrack tries every layout of the members from this one on, while tries
// last. A role's members are alike, so each sits at or after the one before.
func (s *search) backtrack(demands []*demand, member, from int, tries *int) bool {
	if len(demands) == 0 {
		return true
	}
	d := demands[0]
	if member == d.count {
		return s.backtrack(demands[1:], 0, 0, tries)
	}
	for node := s.find(from, d); node >= 0 && *tries > 0; node = s.find(node+1, d) {
		*tries--
		s.sit(d, member, node, false)
		if s.backtrack(demands, member+1, node, tries) {
			return true
		}
		s.vacate(s.seats[d.first+member:][:1])
		delete(s.used, node)
	}
	return false
}

// order returns the demands, hardest first: those that fewest nodes can take,
// then the largest.
func (s *search) order() []*demand {
	demands := make([]*demand, len(s.shape.demands))
	for i := range demands {
		demands[i] = &s.shape.demands[i]
	}
	choices := func(d *demand) int {
		if d.eligible == nil {
			return len(s.stocks)
		}
		return len(d.eligible.nodes)
	}
	slices.SortStableFunc(demands, func(a, b *demand) int {
		return cmp.Or(
			cmp.Compare(choices(a), choices(b)),
			cmp.Compare(b.need[dimDevices], a.need[dimDevices]),
			cmp.Compare(b.need[dimShare], a.need[dimShare]),
			slices.Compare(b.need[:], a.need[:]),
		)
	})
	return demands
}

// admits reports whether one more member of d may sit on a node.
func (s *search) admits(node int, d *demand) bool {
	return d.eligible.has(node) && s.stocks[node].fits(d) && !s.used[node] && (s.allowed == nil || s.allowed(node, d))
}

// find returns the first node at or after from that admits a member of d, or -1.
func (s *search) find(from int, d *demand) int {
	if len(s.only) > 0 {
		first := -1
		for _, node := range s.only {
			if node >= from && (first < 0 || node < first) && s.admits(node, d) {
				first = node
			}
		}
		return first
	}
	for {
		node := s.next(from, &d.need, d.eligible)
		if node < 0 || s.admits(node, d) {
			return node
		}
		from = node + 1
	}
}

func (s *search) sit(d *demand, member, node int, spread bool) {
	s.seats[d.first+member] = s.take(node, d, spread)
	if s.used != nil {
		s.used[node] = true
	}
}

func (s *search) undo() {
	s.vacate(s.seats)
	clear(s.used)
}

// firstFit seats each member on the first node with room.
func (s *search) firstFit(demands []*demand) bool {
	for _, d := range demands {
		node := 0
		for member := range d.count {
			if node = s.find(node, d); node < 0 {
				s.undo()
				return false
			}
			s.sit(d, member, node, false)
		}
	}
	return true
}

// inTurn seats each member on the next node with room, round and round.
func (s *search) inTurn(cursor int, demands []*demand) bool {
	for _, d := range demands {
		for member := range d.count {
			node := s.find(cursor, d)
			if node < 0 && cursor > 0 {
				node = s.find(0, d)
			}
			if node < 0 {
				s.undo()
				return false
			}
			s.sit(d, member, node, true)
			cursor = node + 1
		}
	}
	s.cursor = cursor
	return true
}

// together seats every member on the first node with room for all.
func (s *search) together(demands []*demand) bool {
	var total vector
	for _, d := range demands {
		for _, dim := range [...]int{dimCPU, dimMemory, dimDisk, dimDevices} {
			total[dim] = plus(total[dim], times(d.count, d.need[dim]))
		}
		total[dimShare] = max(total[dimShare], d.need[dimShare])
	}
	in := demands[0].eligible
	for node := s.next(0, &total, in); node >= 0; node = s.next(node+1, &total, in) {
		if s.allOn(node, demands) {
			return true
		}
	}
	return false
}

func (s *search) allOn(node int, demands []*demand) bool {
	for _, d := range demands {
		if !d.eligible.has(node) || s.stocks[node].room(d) < d.count {
			return false
		}
	}
	for _, d := range demands {
		for member := range d.count {
			if !s.admits(node, d) {
				s.undo()
				return false
			}
			s.sit(d, member, node, false)
		}
	}
	return true
}
