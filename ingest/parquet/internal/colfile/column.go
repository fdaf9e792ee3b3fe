package colfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

const (
	// blockBytes is the size of byte arrays at which [Column.Fit] stops adding rows.
	blockBytes = 64 << 10
	// entryCost is what an entry is taken to cost in memory, when a row has suspiciously many.
	entryCost = 8
)

// A Block holds whole rows of one column.
type Block struct {
	Rep, Def []uint8  // a level for each entry; empty if the column has no such levels
	Starts   []int32  // for a column in a list: each row's first entry, then the number of entries
	Count    int      // of values
	Fixed    []byte   // the values, if their type has a width
	Bytes    [][]byte // the values otherwise
}

// An Allocator provides the memory for byte arrays.
type Allocator func(n int64) ([]byte, error)

// A Column reads one chunk after another. The zero value is ready for [Column.Reset].
type Column struct {
	pager
	depth int // entries to decode at once

	// The stage is decoded entries of one page, of which those from entry and value on are not yet taken.
	entries, entry, value int
	reps, defs            []uint8
	starts                []int32 // entries that start a row
	start                 int     // index of the first not yet taken
	fixed                 []byte
	spans                 []span
	holder                *body // of the spans

	previous []byte // the last value, for the next to take a prefix of
}

// Reset starts on a chunk, reading at least ahead bytes and decoding at most depth entries at a time.
func (c *Column) Reset(in *Input, leaf *Node, chunk Chunk, ahead int64, depth int) {
	c.reset(in, leaf, chunk, ahead)
	c.depth, c.entries, c.entry, c.previous = depth, 0, 0, c.previous[:0]
}

// Close gives back the buffers of the chunk.
func (c *Column) Close() {
	c.close()
	c.fixed = nil
}

// Done reports whether the whole chunk has been taken.
func (c *Column) Done() bool { return c.entry == c.entries && c.left == 0 && c.unopened == 0 }

// Fit returns how many of the next rows, from 1 to limit, make a good block: one of modest size that, except for a
// row that goes on there, needs nothing of the next page. So damage to a page costs no row before it.
func (c *Column) Fit(limit int) (int, error) {
	if err := c.stage(); err != nil {
		return 0, c.place(err)
	}
	rows := c.entries - c.entry + c.left
	if c.leaf.Rep > 0 {
		rows = len(c.starts) - c.start
		if c.left == 0 {
			rows--
		}
	}
	if c.leaf.Width() == 0 {
		rows = c.fitBytes(min(rows, limit))
	}
	return max(1, min(rows, limit)), nil
}

func (c *Column) fitBytes(limit int) (rows int) {
	size, spans := int64(0), c.spans[c.value:]
	for e := c.entry; e < c.entries; e++ {
		if c.leaf.Rep == 0 || c.reps[e] == 0 {
			if rows == limit || size >= blockBytes {
				break
			}
			rows++
		}
		if c.leaf.Def == 0 || c.defs[e] == c.leaf.Def {
			size, spans = size+spans[0].size(), spans[1:]
		}
	}
	return rows
}

// Take replaces the content of b with the next rows.
func (c *Column) Take(b *Block, rows int, alloc Allocator) error {
	clear(b.Bytes)
	*b = Block{Rep: b.Rep[:0], Def: b.Def[:0], Starts: b.Starts[:0], Fixed: b.Fixed[:0], Bytes: b.Bytes[:0]}
	if err := c.consume(b, int64(rows), alloc); err != nil {
		return c.place(err)
	}
	if c.leaf.Rep > 0 {
		if b.Starts[0] != 0 {
			return c.place(errors.New("the column starts in the middle of a row"))
		}
		b.Starts = append(b.Starts, int32(len(b.Rep)))
	}
	return nil
}

// Skip passes over rows at the start of the chunk, and opens the page after them. Outside lists, it reads only the
// headers of whole pages.
func (c *Column) Skip(rows int64) error {
	entries := rows
	if c.leaf.Rep > 0 {
		entries = 0
	}
	skipped, err := c.advance(entries)
	if err != nil {
		return c.place(err)
	}
	return c.place(c.consume(nil, rows-skipped, nil))
}

func (c *Column) place(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("page at byte %d: %w", c.offset, err)
}

// consume moves rows to b, or drops them if b is nil. In a list, a row ends only where the next is seen to start.
func (c *Column) consume(b *Block, rows int64, alloc Allocator) error {
	for done := rows == 0; !done; {
		if err := c.stage(); err != nil {
			return err
		}
		if c.Done() {
			break
		}
		end := c.entries
		if c.leaf.Rep == 0 {
			end = c.entry + int(min(rows, int64(end-c.entry)))
			rows -= int64(end - c.entry)
			done = rows == 0
		} else {
			starts := c.starts[c.start:]
			if done = rows < int64(len(starts)); done {
				starts, end = starts[:rows], int(starts[rows])
			}
			c.start, rows = c.start+len(starts), rows-int64(len(starts))
			if b != nil {
				shift := int32(len(b.Rep) - c.entry)
				for _, start := range starts {
					b.Starts = append(b.Starts, start+shift)
				}
			}
		}
		if err := c.move(b, end, alloc); err != nil {
			return err
		}
	}
	if rows > 0 {
		return errors.New("the column has fewer rows than its row group")
	}
	return nil
}

// move takes the staged entries before end.
func (c *Column) move(b *Block, end int, alloc Allocator) error {
	entry, value, n := c.entry, c.value, end-c.entry
	if c.leaf.Def > 0 {
		n = bytes.Count(c.defs[entry:end], []byte{c.leaf.Def})
	}
	c.entry, c.value = end, value+n
	width := c.leaf.Width()
	if b == nil {
		if width == 0 && c.values.prefixed() {
			return c.copySpans(nil, c.spans[value:c.value], nil)
		}
		return nil
	}
	if c.leaf.Rep > 0 {
		if err := c.window.Check(int64(len(b.Rep)) * entryCost); err != nil {
			return fmt.Errorf("a row of %w", err)
		}
		b.Rep = append(b.Rep, c.reps[entry:end]...)
	}
	if c.leaf.Def > 0 {
		b.Def = append(b.Def, c.defs[entry:end]...)
	}
	b.Count += n
	if width > 0 {
		b.Fixed = append(b.Fixed, c.fixed[value*width:c.value*width]...)
		return nil
	}
	var size int64
	for _, s := range c.spans[value:c.value] {
		size += s.size()
	}
	memory, err := alloc(size)
	if err != nil {
		return err
	}
	return c.copySpans(b, c.spans[value:c.value], memory)
}

// copySpans appends values to b, in memory. With a nil b it only keeps track of the previous value.
func (c *Column) copySpans(b *Block, spans []span, memory []byte) error {
	prefixed := c.values.prefixed()
	if b != nil && len(spans) > 0 && !prefixed && !c.holder.lazy {
		b.Bytes = gather(b.Bytes, memory, c.holder.data, spans)
		return nil
	}
	for _, s := range spans {
		if prefixed {
			if int(s.prefix) > len(c.previous) {
				return errValueLength
			}
			c.previous = append(c.previous[:s.prefix], c.holder.data[s.start:][:s.length]...)
		}
		if b == nil {
			continue
		}
		n := s.size()
		value := memory[:n:n]
		b.Bytes, memory = append(b.Bytes, value), memory[n:]
		if prefixed {
			copy(value, c.previous)
		} else if err := c.holder.read(value, int(s.start)); err != nil {
			return err
		}
	}
	return nil
}

// gather copies spans of page to memory, and appends the copies to values.
func gather(values [][]byte, memory, page []byte, spans []span) [][]byte {
	at := 0
	for _, s := range spans {
		from, end := page[s.start:], at+int(s.length)
		if s.length <= 32 && len(from) >= 32 && len(memory)-at >= 32 {
			*(*[32]byte)(memory[at:]) = [32]byte(from) // no call; the next values cover the excess
		} else {
			copy(memory[at:end], from)
		}
		values, at = append(values, memory[at:end:end]), end
	}
	return values
}

// stage decodes more entries if all have been taken. It leaves the stage empty only at the end of the chunk.
func (c *Column) stage() (err error) {
	if c.entry < c.entries {
		return nil
	}
	if c.left == 0 {
		if _, err := c.advance(0); err != nil {
			return err
		}
	}
	n := min(c.left, c.depth)
	if c.large {
		n = min(n, 1) // locating a value touches its page, so stay close to the one being copied
	}
	c.entries, c.entry, c.value, c.start, c.left = n, 0, 0, 0, c.left-n
	c.starts, c.spans = c.starts[:0], c.spans[:0]
	if n == 0 {
		return nil
	}
	if c.leaf.Rep > 0 {
		c.reps = resize(c.reps, n)
		if err := c.rep.levels(c.reps, c.leaf.Rep); err != nil {
			return err
		}
		c.starts = appendZeros(c.starts, c.reps)
	}
	if c.leaf.Def > 0 {
		c.defs = resize(c.defs, n)
		if err := c.def.levels(c.defs, c.leaf.Def); err != nil {
			return err
		}
		n = bytes.Count(c.defs, []byte{c.leaf.Def})
	}
	if c.leaf.Width() > 0 {
		c.fixed, err = c.values.fixed(n)
	} else {
		c.spans = resize(c.spans, n)
		c.holder, err = c.values.spans(c.spans)
	}
	return err
}

// appendZeros appends the indexes of the levels that are 0, looking at eight at a time. Levels are below 128.
func appendZeros(dst []int32, levels []uint8) []int32 {
	i := 0
	for ; i+8 <= len(levels); i += 8 {
		zeros := ^(binary.LittleEndian.Uint64(levels[i:]) + 0x7f*eachByte) & (0x80 * eachByte)
		for ; zeros != 0; zeros &= zeros - 1 {
			dst = append(dst, int32(i+bits.TrailingZeros64(zeros)/8))
		}
	}
	for ; i < len(levels); i++ {
		if levels[i] == 0 {
			dst = append(dst, int32(i))
		}
	}
	return dst
}
