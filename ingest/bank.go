package ingest

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Buffers come in eight sizes for each doubling, so at most an eighth is wasted.
const (
	classBits = 3
	minBuffer = 64
	classes   = 64 << classBits
)

// sizeClass returns the smallest class that holds n bytes, and its size.
func sizeClass(n int64) (class int, size int64) {
	n = max(n, minBuffer) - 1
	shift := bits.Len64(uint64(n)) - classBits - 1
	return shift<<classBits + int(n>>shift), (n>>shift + 1) << shift
}

// A bank holds a loader's read buffers, and keeps the records that have been
// read but not handed over within a limit.
//
// A reader that would pass the limit waits. The exception is the one whose run
// is needed next, when nothing downstream is going to free memory: so a record
// larger than the budget goes through, alone.
type bank struct {
	limit int64
	busy  atomic.Int32 // tasks in hand and jobs not handed over

	mu      sync.Mutex
	changed sync.Cond
	waiting int
	closed  bool
	used    int64 // bytes that count against the limit
	spare   int64 // bytes on the shelves
	shelves [classes][]*Buffer
	idle    [classes]int // buffers of each shelf that this epoch has not needed
	level   level        // of spare
}

func newBank(limit int64) *bank {
	b := &bank{limit: limit}
	b.changed.L = &b.mu
	return b
}

// open starts an epoch. What an interrupted one held is left to the collector.
func (b *bank) open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.used = false, 0
	b.busy.Store(0)
	for class, shelf := range &b.shelves {
		b.idle[class] = len(shelf)
	}
}

// trim brings the shelves down to their level after an epoch, first by what it did not need.
func (b *bank) trim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	needed := b.spare
	for class, n := range &b.idle {
		if n > 0 {
			needed -= int64(n * len(b.shelves[class][0].memory))
		}
	}
	keep := b.level.follow(b.spare, needed)
	for class := range b.shelves {
		b.shed(class, b.idle[class], keep)
	}
	for class, shelf := range &b.shelves {
		b.shed(class, len(shelf), keep)
	}
}

// shed lets go of up to n buffers of a class, as long as keep bytes stay spare.
func (b *bank) shed(class, n int, keep int64) {
	for ; n > 0 && b.spare-int64(len(b.shelves[class][0].memory)) >= keep; n-- {
		b.unshelve(class)
	}
}

// close turns away the readers that wait, and those to come.
func (b *bank) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.notify()
}

func (b *bank) notify() {
	if b.waiting > 0 {
		b.changed.Broadcast()
	}
}

// want says that nothing can go on until p has sent so many runs.
func (b *bank) want(p *Pool, runs int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p.wanted = runs
	b.notify()
}

// finish undoes an increment of busy.
func (b *bank) finish() {
	if b.busy.Add(-1) == 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.notify()
	}
}

// await blocks until p may take n more bytes. The caller holds mu.
func (b *bank) await(p *Pool, n int64) error {
	for !b.closed {
		if b.used+n <= b.limit || p.wanted > p.sent && b.busy.Load() == 0 {
			return nil
		}
		start := time.Now()
		b.waiting++
		b.changed.Wait()
		b.waiting--
		p.waited += time.Since(start)
	}
	return context.Canceled
}

// pace blocks until p may start a run. It is what holds back a source that
// allocates for itself.
func (b *bank) pace(p *Pool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.await(p, 0)
}

// borrow returns a buffer of at least n bytes with one holder.
func (b *bank) borrow(p *Pool, n int64) (*Buffer, error) {
	class, size := sizeClass(n)
	b.mu.Lock()
	if err := b.await(p, size); err != nil {
		b.mu.Unlock()
		return nil, err
	}
	// One of up to twice the size is better than a new one, if the budget allows.
	for c := class; c <= class+1<<classBits; c++ {
		shelf := b.shelves[c]
		if len(shelf) == 0 {
			continue
		}
		if c > class && b.used+int64(len(shelf[0].memory)) > b.limit {
			break
		}
		buf := b.unshelve(c)
		buf.budgeted, buf.kept = 1, 1
		b.used += int64(len(buf.memory))
		b.mu.Unlock()
		return buf, nil
	}
	b.used += size
	for c := 0; b.spare > 0 && b.used+b.spare > b.limit; {
		if len(b.shelves[c]) == 0 {
			c++
		} else {
			b.unshelve(c)
		}
	}
	b.mu.Unlock()
	return &Buffer{memory: make([]byte, size), budgeted: 1, kept: 1}, nil
}

func (b *bank) unshelve(class int) *Buffer {
	shelf := b.shelves[class]
	buf := shelf[len(shelf)-1]
	b.shelves[class] = slices.Delete(shelf, len(shelf)-1, len(shelf))
	b.spare -= int64(len(buf.memory))
	b.idle[class] = min(b.idle[class], len(shelf)-1)
	return buf
}

// giveUp takes away one holder's claim on buf. The caller holds mu.
func (b *bank) giveUp(buf *Buffer, c claim) {
	size := int64(len(buf.memory))
	if c&budgeted != 0 {
		if buf.budgeted--; buf.budgeted == 0 {
			b.used -= size
			b.notify()
		}
	}
	if c&kept != 0 {
		// Having just one on the shelves is allowed at any size, so that a
		// dataset of huge records does not turn each into garbage.
		if buf.kept--; buf.kept == 0 && (b.spare+size <= b.limit || b.spare == 0) {
			class, _ := sizeClass(size)
			b.shelves[class] = append(b.shelves[class], buf)
			b.spare += size
		}
	}
}
