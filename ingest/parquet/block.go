package parquet

import (
	"bytes"
	"errors"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/strided"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

var errShapes = errors.New("the columns of a list disagree about its length")

// A block is some whole rows, as columns, on their way to becoming Go values.
type block struct {
	columns []colfile.Block // by [cell.leaf]
	bad     []error         // by row: why it is a bad record, or nil
	sizes   []int64         // by row
	anyBad  bool

	pool    *ingest.Pool
	lent    []*ingest.Buffer // what the rows point into
	bounds  [][]int32        // scratch, by depth of list
	defs    []uint8          // scratch
	numbers []uint64         // scratch
	strings []string         // scratch
}

// A filler sets every slot of dst from a block. There is a slot for each row or, inside a list, for each element.
// Fillers work a column at a time, so that what depends on types is decided once for a block.
type filler func(b *block, dst strided.Slots) error

// A cell is a node of the schema as one filler sees it.
type cell struct {
	*colfile.Node
	path string // for messages
	leaf int    // any column below the node that is read, by index among those; its levels give the node's shape
	// outer is the definition level at which whatever holds the Go value is there. Nulls above it are not ours.
	outer uint8
}

// borrow returns memory that lasts as long as the block's rows are in use.
func (b *block) borrow(n int64) ([]byte, error) {
	if n == 0 {
		return []byte{}, nil
	}
	buf, err := b.pool.Get(n)
	if err != nil {
		return nil, err
	}
	b.lent = append(b.lent, buf)
	return buf.Bytes, nil
}

// allocate returns memory that is never reused, as strings need.
func (b *block) allocate(n int64) ([]byte, error) {
	if err := b.pool.Check(n); err != nil {
		return nil, err
	}
	return make([]byte, n), nil
}

func (b *block) release() {
	for _, buf := range b.lent {
		buf.Release()
	}
	clear(b.lent)
	b.lent = b.lent[:0]
}

// levels returns the definition level of each of the n slots of c. They last until the next call.
func (b *block) levels(c cell, n int) ([]uint8, error) {
	col := &b.columns[c.leaf]
	defs := col.Def
	switch {
	case len(col.Rep) == 0:
	case c.Rep == 0:
		defs = b.defs[:0]
		for _, start := range col.Starts[:len(col.Starts)-1] {
			defs = append(defs, col.Def[start])
		}
		b.defs = defs
	default:
		defs = b.defs[:0]
		for i, def := range col.Def {
			if col.Rep[i] <= c.Rep && def >= c.Slot {
				defs = append(defs, def)
			}
		}
		b.defs = defs
	}
	if len(defs) != n {
		return nil, errShapes
	}
	return defs, nil
}

// nulls calls f for each of the n slots of c that is null, whether or not what holds it is.
func (b *block) nulls(c cell, n int, f func(slot int, def uint8)) error {
	if !b.anyNull(c) {
		return nil
	}
	defs, err := b.levels(c, n)
	for slot, def := range defs {
		if def < c.Def {
			f(slot, def)
		}
	}
	return err
}

// A rejecter marks the rows of slots as bad. Slots must come in order.
type rejecter struct {
	block            *block
	cell             cell
	entry, slot, row int // the next entry, and how many slots and rows came before it
}

func (b *block) rejecter(c cell) *rejecter { return &rejecter{block: b, cell: c} }

func (r *rejecter) reject(slot int, err error) {
	b, row := r.block, slot
	if col := &b.columns[r.cell.leaf]; r.cell.Rep > 0 {
		for ; r.slot <= slot; r.entry++ {
			if col.Rep[r.entry] == 0 {
				r.row++
			}
			if col.Rep[r.entry] <= r.cell.Rep && col.Def[r.entry] >= r.cell.Slot {
				r.slot++
			}
		}
		row = r.row - 1
	}
	if b.anyBad = true; b.bad[row] == nil {
		b.bad[row] = err
	}
}

// listBounds returns where the elements of each of the n lists of c start, and then their total.
func (b *block) listBounds(c cell, n int) ([]int32, error) {
	col, element := &b.columns[c.leaf], c.Fields[0]
	flat := c.Rep == 0 && len(element.Fields) == 0
	if flat && col.Count == len(col.Def) {
		return col.Starts, nil // every entry is an element
	}
	for len(b.bounds) <= int(c.Rep) {
		b.bounds = append(b.bounds, nil)
	}
	bounds, total := b.bounds[c.Rep][:0], int32(0)
	if flat { // an empty or null list has one entry, and any other has one for each element
		for row, start := range col.Starts[:n] {
			bounds = append(bounds, total)
			if col.Def[start] >= element.Slot {
				total += col.Starts[row+1] - start
			}
		}
	} else {
		for i, rep := range col.Rep {
			if rep <= c.Rep && col.Def[i] >= c.Slot {
				bounds = append(bounds, total)
			}
			if rep <= element.Rep && col.Def[i] >= element.Slot {
				total++
			}
		}
	}
	bounds = append(bounds, total)
	b.bounds[c.Rep] = bounds
	if len(bounds) != n+1 {
		return nil, errShapes
	}
	return bounds, nil
}

// anyNull reports whether some slot of c is null.
func (b *block) anyNull(c cell) bool {
	if c.Slot == c.Def {
		return false
	}
	col := &b.columns[c.leaf]
	if col.Count == len(col.Def) {
		return false
	}
	for def := c.Slot; def < c.Def; def++ {
		if bytes.IndexByte(col.Def, def) >= 0 {
			return true
		}
	}
	return false
}

// dense reports whether each of the n slots of a leaf has a value.
func (b *block) dense(c cell, n int) bool { return b.columns[c.leaf].Count == n && !b.anyNull(c) }

// measure adds to each row's size what it holds of a leaf. It depends on the row alone, not on the block.
func (b *block) measure(i int, l leaf) {
	col := &b.columns[i]
	for row := range max(len(col.Starts)-1, 0) {
		b.sizes[row] += l.entry * int64(col.Starts[row+1]-col.Starts[row])
	}
	row, values := -1, col.Bytes
	for entry := 0; len(values) > 0; entry++ {
		if l.Rep == 0 || col.Rep[entry] == 0 {
			row++
		}
		if l.Def == 0 || col.Def[entry] == l.Def {
			b.sizes[row] += int64(len(values[0]))
			values = values[1:]
		}
	}
}
