package ingest

import (
	"fmt"
	"slices"
	"time"
)

// A Pool lends read buffers to one call of a source's Read, so that they count
// against the loader's budget and are used again. It is not safe for concurrent
// use. A nil Pool is valid: it allocates, up to [DefaultMaxRecord], and never reuses.
type Pool struct {
	bank  *bank
	limit int64
	open  []*Buffer // borrowed by the source and not yet released

	// The run being filled, how many records it has, and the last with a value.
	loans   *loans
	records int32
	valued  int32

	waited       time.Duration // for the budget, during this run
	sent, wanted int64         // runs; guarded by bank.mu
}

// A Buffer is memory borrowed from a [Pool].
type Buffer struct {
	// Bytes has the length asked for, is 8-byte aligned, and holds garbage at first.
	Bytes []byte

	memory []byte
	pool   *Pool
	since  int32 // the first record of the run that may point into it

	// The holders that count against the budget, and all holders, which include
	// batches that the consumer has. Guarded by bank.mu.
	budgeted, kept int32
}

// Check returns an error that wraps [ErrTooLarge] if n is negative or over the
// loader's limit on a record. Call it before allocating what a header claims.
func (p *Pool) Check(n int64) error {
	limit := int64(DefaultMaxRecord)
	if p != nil {
		limit = p.limit
	}
	if n < 0 || n > limit {
		return fmt.Errorf("%d bytes is %w of %s (ingest.Options.MaxRecord)", uint64(n), ErrTooLarge, bytesText(limit))
	}
	return nil
}

// Get borrows n bytes. It blocks while the loader's budget is spent, and fails
// if Check does or the epoch has ended.
//
// A record keeps alive every buffer that is unreleased when it is yielded. So
// release scratch space before yielding, and give a large record a buffer of
// its own, which a shuffle can free by itself. Small records should share one.
func (p *Pool) Get(n int64) (*Buffer, error) {
	if err := p.Check(n); err != nil {
		return nil, err
	}
	if p == nil {
		return &Buffer{Bytes: make([]byte, n, max(n, 16))}, nil // smaller ones may be unaligned
	}
	b, err := p.bank.borrow(p, n)
	if err != nil {
		return nil, err
	}
	b.Bytes, b.pool, b.since = b.memory[:n], p, p.records
	p.open = append(p.open, b)
	return b, nil
}

// Release says that no further record will point into b, and that the source is
// done with it. Call it at most once; what is unreleased when Read ends is
// released then. It does nothing if b is nil.
func (b *Buffer) Release() {
	if b == nil || b.pool == nil {
		return
	}
	p := b.pool
	b.pool = nil
	i := slices.Index(p.open, b)
	p.open = slices.Delete(p.open, i, i+1)
	if !p.lend(b) {
		p.bank.mu.Lock()
		p.bank.giveUp(b, budgeted|kept)
		p.bank.mu.Unlock()
	}
}

// lend adds b to the loans of the run, if any of its records may point into b.
func (p *Pool) lend(b *Buffer) bool {
	switch {
	case p.valued < b.since:
		return false
	case p.valued == b.since:
		p.loans.own = append(p.loans.own, loan{p.valued, b})
	default:
		p.loans.shared = append(p.loans.shared, b)
	}
	return true
}

// begin starts a run.
func (p *Pool) begin(l *loans) {
	p.loans, p.records, p.valued, p.waited = l, 0, -1, 0
	for _, b := range p.open {
		b.since = 0
	}
}

// end finishes a run of so many records. Their values take inline bytes, and
// point to so many more.
func (p *Pool) end(records int32, inline, more int64) {
	p.bank.mu.Lock()
	defer p.bank.mu.Unlock()
	for _, b := range p.open {
		if p.lend(b) {
			b.budgeted++
			b.kept++
		}
	}
	l := p.loans
	l.loose = inline
	if len(l.own)+len(l.shared) == 0 {
		l.loose += more
	}
	l.budgeted, l.kept = records, records
	p.bank.used += l.loose
	p.sent++
	p.loans, p.valued = nil, -1 // the run is no longer ours, even if no other follows
}

// releaseAll releases what the source left unreleased.
func (p *Pool) releaseAll() {
	for len(p.open) > 0 {
		p.open[0].Release()
	}
}
