package jpeg

import (
	"bytes"
	"image"
	stdjpeg "image/jpeg"
	"math/bits"
	"sync"
)

const (
	maxCodeBits   = 16
	maxValueBits  = 11 // in a file of 8-bit samples
	maxSymbolBits = maxCodeBits + maxValueBits

	// A file's tables are numbered from 0 for DC and from firstAC for AC.
	firstAC       = 4
	huffmanTables = 8

	// A table is indexed by the next tableBits bits. For a longer code its
	// entry is a link to a subtable, indexed by the longBits after those.
	tableBits = 11
	tableSize = 1 << tableBits
	longBits  = maxCodeBits - tableBits
	longSize  = 1 << longBits
	// maxSubtables is enough for 256 codes, since two share a prefix at least.
	maxSubtables = 129
)

// Where the tables lie in tables.steps.
const (
	stopTable    = 0                                      // every entry is stop
	idleTable    = stopTable + tableSize                  // its first entry does nothing
	singleTables = idleTable + tableSize                  // one symbol a step, for each of the file's tables
	skipTables   = singleTables + huffmanTables*tableSize // several symbols a step: DC by component, then AC
	stopSubtable = skipTables + huffmanTables*tableSize   // every entry is stop
	subtables    = stopSubtable + longSize                // for each of the file's tables
	tableSpace   = subtables + huffmanTables*maxSubtables*longSize
)

// A step is a table's entry. Its low byte is minus the number of bits to
// consume, code and value together, and its high byte is the number of
// coefficients to advance by. A positive low byte makes it a link instead.
type step uint16

const (
	endOfBlock = 64 // an advance that reaches the end of any block
	// stop is the link that leads only to itself: the end of a route, or no code at all.
	stop = step(stopSubtable>>longBits>>8 | stopSubtable>>longBits&0xff<<8)
)

func makeStep(length, advance int) step { return step(advance<<8 | -length&0xff) }
func linkTo(subtable int) step          { return step(bits.ReverseBytes16(uint16(subtable >> longBits))) }

func (s step) isLink() bool    { return int8(s) > 0 }
func (s step) subtable() int   { return int(bits.ReverseBytes16(uint16(s))) << longBits }
func (s step) length() uint32  { return uint32(-int8(s)) }
func (s step) advance() uint32 { return uint32(s >> 8) }

// tables holds the Huffman tables of a scan, ready for look-ups.
type tables struct {
	steps [tableSpace]step
	// Adding a symbol's base to its bits, code and value together, replaces the
	// code with a single 1. That indexes values, which has the signed number.
	bases  [tableSpace]uint32
	values [2 << maxValueBits]int16

	// What the tables were built from; many files share theirs.
	source [huffmanTables]tableSource
	skips  skipCache
}

type tableSource struct {
	spec        []byte
	progressive bool
	codes       []code
}

// A code is one symbol of a table.
type code struct {
	bits, length int // the code itself
	size         int // bits of value that follow it
	advance      int
}

// setFixedEntries sets what is the same for every file.
func (t *tables) setFixedEntries() {
	fill(t.steps[stopTable:][:tableSize], stop)
	fill(t.steps[stopSubtable:][:longSize], stop)
	for size := 1; size <= maxValueBits; size++ {
		for v := range 1 << size {
			value := v
			if v < 1<<(size-1) {
				value -= 1<<size - 1
			}
			t.values[1<<size+v] = int16(value)
		}
	}
}

// find returns the index of the entry for the code at the top of w. The entry
// is a link only if it is stop.
func (t *tables) find(table int, w uint64) int {
	i := table + int(w>>(64-tableBits))
	if s := t.steps[i]; s.isLink() {
		i = s.subtable() + int(w>>(64-maxCodeBits))&(longSize-1)
	}
	return i
}

// raw returns the value bits of the symbol at the top of w, whose entry is s at
// index i, under a leading 1.
func (t *tables) raw(i int, s step, w uint64) uint32 { return uint32(w>>(s&63)) + t.bases[i] }

// value returns the signed value of that symbol.
func (t *tables) value(i int, s step, w uint64) int16 {
	return t.values[t.raw(i, s, w)%uint32(len(t.values))]
}

func singleTable(id int) int { return singleTables + id*tableSize }

// load builds the file's table id, unless it is there already.
func (t *tables) load(f *file, id int) error {
	spec := f.huffman[id]
	if spec == nil {
		if spec = standardTables()[id]; spec == nil {
			return damaged("a missing Huffman table")
		}
	}
	source := &t.source[id]
	if source.progressive == f.progressive && bytes.Equal(source.spec, spec) {
		return nil
	}
	t.skips.forget(id)
	source.spec, source.progressive = source.spec[:0], f.progressive
	if !source.assignCodes(spec, id >= firstAC) {
		return damaged("bad Huffman table")
	}
	source.spec = append(source.spec, spec...)
	t.build(id)
	return nil
}

// assignCodes follows annex C of T.81, and reports whether the codes fit their lengths.
func (s *tableSource) assignCodes(spec []byte, ac bool) bool {
	s.codes = s.codes[:0]
	next, symbols := 0, spec[maxCodeBits:]
	for i, count := range spec[:maxCodeBits] {
		for _, symbol := range symbols[:count] {
			c := code{bits: next, length: i + 1, size: int(symbol), advance: 1}
			next++
			if run := int(symbol >> 4); ac {
				c.size, c.advance = int(symbol&15), run+1
				if c.size == 0 && run < 15 {
					c.advance = endOfBlock
					if s.progressive { // the value counts the blocks that end
						c.size = run
					}
				}
			}
			// No 8-bit file uses a larger value, though its table may list one.
			if c.size <= maxValueBits || c.advance == endOfBlock {
				s.codes = append(s.codes, c)
			}
		}
		if next > 2<<i {
			return false
		}
		next, symbols = next<<1, symbols[count:]
	}
	return true
}

func (t *tables) build(id int) {
	table := singleTable(id)
	fill(t.steps[table:][:tableSize], stop)
	free := subtables + id*maxSubtables*longSize
	for _, c := range t.source[id].codes {
		var at, n int
		if spare := tableBits - c.length; spare >= 0 {
			at, n = table+c.bits<<spare, 1<<spare
		} else {
			link := &t.steps[table+c.bits>>-spare]
			if *link == stop {
				*link = linkTo(free)
				fill(t.steps[free:][:longSize], stop)
				free += longSize
			}
			n = 1 << (maxCodeBits - c.length)
			at = link.subtable() + c.bits*n%longSize
		}
		fill(t.steps[at:at+n], makeStep(c.length+c.size, c.advance))
		fill(t.bases[at:at+n], uint32((1-c.bits)<<c.size))
	}
}

func fill[T any](s []T, v T) {
	head := s[:min(len(s), 16)]
	for i := range head {
		head[i] = v
	}
	repeat(s, len(head))
}

// repeat fills s with copies of its first n elements.
func repeat[T any](s []T, n int) {
	for ; n < len(s); n *= 2 {
		copy(s[n:], s[:n])
	}
}

// standardTables returns the tables of annex K, which frames of Motion JPEG use
// without stating them. They are the ones that the standard library writes.
var standardTables = sync.OnceValue(func() [huffmanTables][]byte {
	var encoded bytes.Buffer
	var f file
	if stdjpeg.Encode(&encoded, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) != nil || f.open(encoded.Bytes()) != nil {
		panic("jpeg: cannot read the standard library's output")
	}
	return f.huffman
})
