package jpeg

// A skip table's step passes over as many symbols as have their codes within
// the index. It has no values, and must not run past the end of a block. So only
// a symbol that advances by no more than its length may be followed by another,
// and the table is used only up to the coefficient lastSkip.
const lastSkip = 63 - tableBits

// skipCache records which skip tables are current.
type skipCache struct {
	// For each AC table, the steps for every index shorter than tableBits: those
	// for n bits start at 1<<n. Each is a difference, to be added to a step.
	shorter [huffmanTables - firstAC][tableSize]step
	// uses is the set of the file's tables that each skip table was built from.
	uses [huffmanTables]uint8
}

func (c *skipCache) forget(id int) {
	for i, set := range c.uses {
		if set&(1<<id) != 0 {
			c.uses[i] = 0
		}
	}
}

// loadSkips builds the skip tables for b, whose tables are loaded, and returns
// their places. It is called for a scan's blocks in order.
func (t *tables) loadSkips(b *scanBlock) (dc, ac int) {
	dc, ac = skipTables+b.rank*tableSize, skipTables+b.ac*tableSize
	shorter := &t.skips.shorter[b.ac-firstAC]
	if uses := uint8(1 << b.ac); t.skips.uses[b.ac] != uses {
		t.skips.uses[b.ac] = uses
		clear(shorter[:])
		for n := 1; n < tableBits; n++ {
			chainSteps(shorter[1<<n:2<<n], n, 0, t.source[b.ac].codes, shorter)
		}
		t.buildSkips(ac, b.ac, shorter)
	}
	uses := uint8(1<<b.dc | 1<<b.ac)
	for i := range b.rank + 1 { // Cb and Cr usually share theirs
		if t.skips.uses[i] == uses {
			return skipTables + i*tableSize, ac
		}
	}
	t.skips.uses[b.rank] = uses
	t.buildSkips(dc, b.dc, shorter)
	return dc, ac
}

func (t *tables) buildSkips(at, id int, shorter *[tableSize]step) {
	table := t.steps[at:][:tableSize]
	copy(table, t.steps[singleTable(id):]) // for its links
	chainSteps(table, tableBits, 1<<8, t.source[id].codes, shorter)
}

// chainSteps sets each entry of an n-bit table that starts with one of codes to
// that symbol and the AC symbols that follow it, as a difference from origin.
func chainSteps(table []step, n int, origin step, codes []code, shorter *[tableSize]step) {
	for _, c := range codes {
		if c.length > n {
			return
		}
		length := c.length + c.size
		first := origin + step(c.advance<<8-length)
		entries := table[c.bits<<(n-c.length):][:1<<(n-c.length)]
		if length >= n || c.advance > length {
			fill(entries, first)
			continue
		}
		rest := shorter[1<<(n-length) : 2<<(n-length)]
		for i, more := range rest {
			entries[i] = first + more
		}
		repeat(entries, len(rest)) // once for each value
	}
}
