package merge

import (
	"fmt"

	"github.com/millrace/millrace/internal/panics"
)

// A cursor reads a sorted chunk or pile, a block at a time.
type cursor[T any] struct {
	chunk int // its index in the input, or -1 for a pile
	block []T
	bytes int64               // the most memory that a block has held
	more  func() ([]T, error) // gives the next block, which is empty at the end; may be nil
	stop  func()              // may be nil
}

func (c *cursor[T]) refill() (err error) {
	defer panics.Recover(&err)
	if c.block = nil; c.more != nil {
		c.block, err = c.more()
	}
	return err
}

func (c *cursor[T]) close() {
	if c.stop != nil {
		c.stop()
	}
}

// A tournament merges cursors with a tree of losers, which costs one comparison
// a level for each value. Of equal values, that of the earlier cursor wins.
type tournament[T any] struct {
	*sorter[T]
	cursors []*cursor[T]
	heads   []T    // the next value of each cursor, side by side for the cache's sake
	spent   []bool // the cursor has no next value
	losers  []int  // a heap-shaped tree over the cursors; losers[0] is the winner
	out     []T
}

func (s *sorter[T]) tournament(cursors []*cursor[T]) *tournament[T] {
	n := len(cursors)
	return &tournament[T]{sorter: s, cursors: cursors, heads: make([]T, n), spent: make([]bool, n)}
}

// next returns a block of output, which is good until the next call, and its
// memory size. The block is empty at the end.
func (t *tournament[T]) next() (block []T, bytes int64, err error) {
	defer panics.Recover(&err)
	if err := t.run.interruption(); err != nil || len(t.cursors) == 0 {
		return nil, 0, err
	}
	if t.losers == nil {
		if err := t.start(); err != nil {
			return nil, 0, err
		}
	}
	clear(t.out)
	t.out = t.out[:0]
	room := min(t.run.opts.eighths(1)/8+1, 32<<10)
	for winner := t.losers[0]; !t.spent[winner] && bytes < room; {
		t.out = append(t.out, t.heads[winner])
		last := &t.out[len(t.out)-1]
		bytes += t.scale.size(last)
		if err := t.advance(winner); err != nil {
			return t.out, bytes, err
		}
		if c := t.cursors[winner]; c.chunk >= 0 && !t.spent[winner] && t.compare(*last, t.heads[winner]) > 0 {
			return t.out, bytes, t.run.itemError(c.chunk, ErrUnsorted)
		}
		for node := (winner + len(t.cursors)) / 2; node > 0; node /= 2 {
			if rival := t.losers[node]; t.beats(rival, winner) {
				t.losers[node], winner = winner, rival
			}
		}
		t.losers[0] = winner
	}
	t.run.meter.beats.Add(1)
	return t.out, bytes, nil
}

func (t *tournament[T]) start() error {
	for i := range t.cursors {
		if err := t.advance(i); err != nil {
			return err
		}
	}
	t.losers = make([]int, len(t.cursors))
	t.losers[0] = t.play(1)
	return nil
}

// play fills in the tree below node, and returns its winner.
func (t *tournament[T]) play(node int) int {
	if node >= len(t.cursors) {
		return node - len(t.cursors)
	}
	winner, loser := t.play(2*node), t.play(2*node+1)
	if t.beats(loser, winner) {
		winner, loser = loser, winner
	}
	t.losers[node] = loser
	return winner
}

func (t *tournament[T]) beats(a, b int) bool {
	if t.spent[a] || t.spent[b] {
		return t.spent[b]
	}
	order := t.compare(t.heads[a], t.heads[b])
	return order < 0 || order == 0 && a < b
}

// advance moves the next value of cursor i to its head.
func (t *tournament[T]) advance(i int) error {
	c := t.cursors[i]
	if len(c.block) == 0 {
		if c.chunk >= 0 {
			t.run.meter.at(c.chunk)
		}
		if err := c.refill(); err != nil && c.chunk >= 0 {
			return t.run.itemError(c.chunk, err)
		} else if err != nil {
			return fmt.Errorf("reading a spill file: %w", err)
		}
	}
	if len(c.block) == 0 {
		var zero T
		t.heads[i], t.spent[i] = zero, true
		return nil
	}
	t.heads[i], c.block = c.block[0], c.block[1:]
	return nil
}
