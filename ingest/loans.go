package ingest

import (
	"cmp"
	"slices"

	"golang.org/x/sys/cpu"
)

// A claim is what a record has on memory. It gives up the first when it leaves
// the loader, and the second when nothing points to it any more.
type claim int

const (
	budgeted claim = 1 << iota
	kept
)

// loans is the memory that the records of one run hold.
type loans struct {
	own    []loan    // buffers of single records, in order
	shared []*Buffer // buffers held until the last record is done
	loose  int64     // bytes that are not in buffers, likewise

	// The records that still have each claim, guarded by bank.mu. Workers read the
	// rest of a run while the consumer writes these.
	_              cpu.CacheLinePad
	budgeted, kept int32
	_              cpu.CacheLinePad
}

type loan struct {
	record int32
	buffer *Buffer
}

// settleOwn gives up a claim on the buffers that n records, from at, have to
// themselves. The caller holds mu.
func (b *bank) settleOwn(l *loans, at, n int32, c claim) {
	i, _ := slices.BinarySearchFunc(l.own, at, func(l loan, at int32) int { return cmp.Compare(l.record, at) })
	for ; i < len(l.own) && l.own[i].record < at+n; i++ {
		b.giveUp(l.own[i].buffer, c)
	}
}

// settleShared gives up the last claim of one kind on a run. The caller holds mu.
func (b *bank) settleShared(l *loans, c claim) {
	for _, buf := range l.shared {
		b.giveUp(buf, c)
	}
	if c == budgeted {
		b.used -= l.loose
		b.notify()
	}
}

// settle gives up a claim of the records in pieces, and keeps for reuse each run
// that this frees. One lock for them all costs far less than an atomic for each.
func (e *engine[T, B]) settle(c claim, pieces ...piece[T]) {
	var free *run[T]
	e.bank.mu.Lock()
	for _, p := range pieces {
		l := &p.run.loans
		if len(l.own) > 0 {
			e.bank.settleOwn(l, p.at, p.n, c)
		}
		if c&budgeted != 0 {
			if l.budgeted -= p.n; l.budgeted == 0 {
				e.bank.settleShared(l, budgeted)
			}
		}
		if c&kept != 0 {
			if l.kept -= p.n; l.kept == 0 {
				e.bank.settleShared(l, kept)
				free, p.run.nextFree = p.run, free
			}
		}
	}
	e.bank.mu.Unlock()
	for free != nil {
		r := free
		free = r.nextFree
		r.reset()
		e.spareRuns.put(r)
	}
}
