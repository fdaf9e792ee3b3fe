package jpeg

import (
	"encoding/binary"
	"image"
)

// maxMCUBlocks is the most blocks that T.81 allows in an MCU.
const maxMCUBlocks = 10

// A scan is one pass over some components, an MCU at a time.
type scan struct {
	count    int // of components
	size     int // blocks in an MCU
	block    [maxMCUBlocks]scanBlock
	mcus     image.Point // how many, across and down
	interval int         // MCUs between restart markers; all of them if there are none

	// A progressive scan holds coefficients first to last, without their low
	// `shift` bits: all the higher ones or, if it refines, only the next.
	first, last int
	shift       uint8
	refines     bool
}

// A scanBlock describes one of the blocks in each MCU.
type scanBlock struct {
	component int
	rank      int         // of the component in the scan
	dc, ac    int         // Huffman tables
	per       image.Point // the component's blocks in an MCU
	offset    image.Point // this one's place among them
}

func (s *scan) blocks() []scanBlock { return s.block[:s.size] }
func (s *scan) total() int          { return s.mcus.X * s.mcus.Y }
func (s *scan) intervals() int      { return ceilDiv(s.total(), s.interval) }

// band is the set of coefficients that the scan holds, in zigzag order.
func (s *scan) band() uint64 { return 2<<s.last - 1<<s.first }

func (f *file) readScan(body []byte) error {
	if f.count == 0 {
		return damaged("a scan before the frame header")
	}
	if len(body) < 6 || len(body) != 4+2*int(body[0]) {
		return damaged("bad scan header")
	}
	s := &f.scan
	*s = scan{count: int(body[0]), last: 63}
	if tail := body[len(body)-3:]; f.progressive {
		s.first, s.last, s.shift, s.refines = int(tail[0]), int(tail[1]), tail[2]&15, tail[2]>>4 != 0
		isDC := s.first == 0
		if s.first > s.last || s.last > 63 || s.shift > 13 || isDC && s.last != 0 || !isDC && s.count != 1 {
			return damaged("bad progressive scan")
		}
	}
	s.mcus = image.Pt(ceilDiv(f.width, 8*f.maxH), ceilDiv(f.height, 8*f.maxV))
	var taken [maxComponents]bool
	for rank := range s.count {
		spec := body[1+2*rank:]
		// Some writers give all components one id; they are then meant in order.
		i := 0
		for i < f.count && (taken[i] || f.component[i].id != spec[0]) {
			i++
		}
		if i == f.count || spec[1]&^0x33 != 0 {
			return damaged("bad component in a scan")
		}
		taken[i] = true
		if err := f.addToScan(scanBlock{component: i, rank: rank, dc: int(spec[1] >> 4), ac: firstAC + int(spec[1]&15)}); err != nil {
			return err
		}
	}
	s.interval = s.total()
	if f.interval > 0 {
		s.interval = min(f.interval, s.total())
	}
	return nil
}

// addToScan adds to the MCU the blocks of b's component.
func (f *file) addToScan(b scanBlock) error {
	s, c := &f.scan, &f.component[b.component]
	per := image.Pt(c.h, c.v)
	if s.count == 1 {
		per, s.mcus = image.Pt(1, 1), image.Pt(ceilDiv(c.width, 8), ceilDiv(c.height, 8))
	}
	if s.size+per.X*per.Y > maxMCUBlocks {
		return damaged("over 10 blocks in an MCU")
	}
	for n := range per.X * per.Y {
		b.per, b.offset = per, image.Pt(n%per.X, n/per.X)
		s.block[s.size] = b
		s.size++
	}
	switch {
	case c.begun && !f.progressive:
		return damaged("a component in two scans")
	case !c.begun && (s.first > 0 || s.refines):
		return damaged("a component whose first scan is missing")
	case !c.begun:
		// The table may be redefined later, for another component.
		if !c.setQuant(f.quant[c.quantID]) {
			return damaged("a missing quantisation table")
		}
	}
	c.begun = true
	if s.shift == 0 {
		c.final |= s.band()
	}
	return nil
}

func (c *component) setQuant(table []byte) bool {
	switch len(table) {
	case 64:
		for k, q := range table {
			c.quant[unzigzag[k]] = int16(q)
		}
	case 128:
		for k, at := range unzigzag {
			c.quant[at] = int16(binary.BigEndian.Uint16(table[2*k:]))
		}
	}
	return table != nil
}
