package placement

import "slices"

// A refusal is why a lane's request last found no place. While it stands, only
// the nodes that have gained room since need another look.
type refusal[T any] struct {
	freed   int        // the length of the pool's journal at the time, or -1
	vetoers []*lane[T] // the lanes ahead that kept it off nodes with room
}

// maxFreed is how many nodes are quicker to look at than to search for.
const maxFreed = 256

// try places the lane's first request on what the blocked lanes leave over.
func (q *Queue[T]) try(l *lane[T]) []Assignment {
	allowed := func(node int, d *demand) bool {
		// The nearest lane ahead is the one that stays ahead for longest.
		for _, ahead := range slices.Backward(q.blocked) {
			if q.pool.delays(node, d, ahead.shape) {
				if !slices.Contains(l.refusal.vetoers, ahead) {
					l.refusal.vetoers = append(l.refusal.vetoers, ahead)
				}
				return false
			}
		}
		return true
	}
	s := search{ledger: q.pool.live, shape: l.shape, allowed: allowed}
	freed, stands := q.pool.freed.since(l.refusal.freed)
	stands = stands && len(freed) <= maxFreed && !slices.ContainsFunc(l.refusal.vetoers, func(v *lane[T]) bool { return !v.blocked })
	if !stands {
		l.refusal = refusal[T]{freed: -1, vetoers: l.refusal.vetoers[:0]}
	} else if l.shape.members == 1 {
		s.only = freed
	}
	if !stands || s.admitsAny(freed) {
		if assignments := q.pool.place(&s); assignments != nil {
			return assignments
		}
	}
	l.refusal.freed = q.pool.freed.len()
	return nil
}

// admitsAny reports whether any member could sit on any of the nodes.
func (s *search) admitsAny(nodes []int) bool {
	for _, node := range nodes {
		for i := range s.shape.demands {
			if s.admits(node, &s.shape.demands[i]) {
				return true
			}
		}
	}
	return false
}

// delays reports whether seating a member of d would take something that the
// waiting request would use on that node.
func (p *Pool) delays(node int, d *demand, waiting *shape) bool {
	have := &p.live.stocks[node]
	var kept vector
	keptCustom := make([]int64, len(d.custom))
	for i := range waiting.demands {
		w := &waiting.demands[i]
		if !w.eligible.has(node) {
			continue
		}
		n := p.empty.stocks[node].room(w)
		switch {
		case waiting.strategy == StrictPack && n < w.count:
			return false
		case n == 0:
			continue
		case waiting.strategy == StrictSpread:
			n = 1
		}
		if w.wantsGPU() && d.wantsGPU() {
			return true
		}
		for dim := range dimShare {
			kept[dim] = plus(kept[dim], times(n, w.need[dim]))
		}
		for j, c := range d.custom {
			for _, wc := range w.custom {
				if wc.name == c.name {
					keptCustom[j] = plus(keptCustom[j], times(n, wc.amount))
				}
			}
		}
	}
	for dim := range dimShare {
		if d.need[dim] > 0 && have.free[dim]-d.need[dim] < kept[dim] {
			return true
		}
	}
	for j, c := range d.custom {
		if have.custom[c.name]-c.amount < keptCustom[j] {
			return true
		}
	}
	return false
}
