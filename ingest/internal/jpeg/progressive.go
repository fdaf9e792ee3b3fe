package jpeg

import (
	"image"
	"math/bits"

	"github.com/millrace/millrace/ingest/internal/scratch"
)

// A progressive file cannot be entered in the middle, so every scan is read to
// its end. But a block outside the region needs no coefficients: to read a
// refinement it is enough to know which of them are not zero.

// A pass is the state of one progressive scan.
type pass struct {
	*scan
	tables *tables
	data   []byte
	pos    uint32
	// ended counts the coming blocks that have no new coefficients in this scan.
	ended      int
	predictors [maxComponents]int16
	// outside stands in for each block outside the region.
	outside block
}

// readPass reads a progressive scan into the coefficients.
func (d *Decoder) readPass() error {
	s := &d.scan
	if err := d.preparePass(); err != nil {
		return err
	}
	p := pass{scan: s, tables: &d.machine.tables, data: d.stream.bytes}
	bounds, untilRestart := d.stream.bounds, 0
	var end uint32
	for y := range s.mcus.Y {
		for x := 0; x < s.mcus.X; {
			if untilRestart == 0 {
				p.pos, end, bounds = bounds[0], bounds[1], bounds[1:]
				p.ended, p.predictors, untilRestart = 0, [maxComponents]int16{}, s.interval
			}
			n := min(untilRestart, s.mcus.X-x)
			var ok bool
			if s.first == 0 {
				ok = d.readDCs(&p, x, y, n, end)
			} else {
				ok = d.readACs(&p, x, y, n, end)
			}
			if !ok {
				return overrun(p.pos, end)
			}
			x, untilRestart = x+n, untilRestart-n
		}
	}
	return nil
}

// preparePass loads the scan's tables and, for a component's first, clears its memory.
func (d *Decoder) preparePass() error {
	s := &d.scan
	if s.first > 0 {
		return d.machine.load(&d.file, s.block[0].ac)
	}
	if s.refines {
		return nil
	}
	if s.total()*s.size > int(d.stream.end()) { // a block has a bit at least
		return errCut
	}
	for _, b := range s.blocks() {
		if err := d.machine.load(&d.file, b.dc); err != nil {
			return err
		}
		if b.offset == (image.Point{}) {
			c, buffers := &d.component[b.component], &d.buffers[b.component]
			buffers.coefs = scratch.Resized(buffers.coefs, c.h*c.v*d.region.Dx()*d.region.Dy())
			buffers.nonzero = scratch.Resized(buffers.nonzero, ceilDiv(c.width, 8)*ceilDiv(c.height, 8))
			clear(buffers.coefs)
			clear(buffers.nonzero)
		}
	}
	return nil
}

// regionRow returns the blocks of component i in row y of the region, if it has
// any, and the column of the first.
func (d *Decoder) regionRow(i, y int) (row []block, left int) {
	w := d.component[i].blocksOf(d.region)
	if y < w.Min.Y || y >= w.Max.Y {
		return nil, 0
	}
	return d.buffers[i].coefs[(y-w.Min.Y)*w.Dx():][:w.Dx()], w.Min.X
}

// readDCs reads n MCUs of a DC scan, and reports whether they were whole by end.
func (d *Decoder) readDCs(p *pass, x, y, n int, end uint32) bool {
	var rows [maxMCUBlocks][]block
	var columns [maxMCUBlocks]int
	for i, b := range p.blocks() {
		row, left := d.regionRow(b.component, y*b.per.Y+b.offset.Y)
		rows[i], columns[i] = row, x*b.per.X+b.offset.X-left
	}
	for range n {
		for i := range p.blocks() {
			b, coefs := &p.block[i], &p.outside
			if uint(columns[i]) < uint(len(rows[i])) {
				coefs = &rows[i][columns[i]]
			}
			columns[i] += b.per.X
			w := window(p.data, p.pos)
			if p.refines {
				coefs[0] |= int16(w>>63) << p.shift
				p.pos++
				continue
			}
			entry := p.tables.find(singleTable(b.dc), w)
			s := p.tables.steps[entry]
			if s.isLink() {
				return false
			}
			p.pos += s.length()
			p.predictors[b.component] += p.tables.value(entry, s, w)
			coefs[0] = p.predictors[b.component] << p.shift
		}
		if p.pos > end {
			return false
		}
	}
	return true
}

// readACs reads n blocks of an AC scan, and reports whether they were whole by end.
func (d *Decoder) readACs(p *pass, x, y, n int, end uint32) bool {
	i, band := p.block[0].component, p.band()
	row, left := d.regionRow(i, y)
	nonzero := d.buffers[i].nonzero[y*p.mcus.X:][:x+n]
	for ; x < len(nonzero); x++ {
		if p.ended > 0 && (!p.refines || nonzero[x]&band == 0) {
			p.ended--
			continue
		}
		coefs := &p.outside
		if uint(x-left) < uint(len(row)) {
			coefs = &row[x-left]
		}
		var ok bool
		if p.refines {
			ok = p.refine(coefs, &nonzero[x], band)
		} else {
			ok = p.readFirst(coefs, &nonzero[x])
		}
		if !ok || p.pos > end {
			return false
		}
	}
	return true
}

// readFirst reads the high bits of a block's band (G.1.2.2 of T.81).
func (p *pass) readFirst(coefs *block, nonzero *uint64) bool {
	t, table, data, shift := p.tables, singleTable(p.block[0].ac), p.data, p.shift&15
	pos, set := p.pos, *nonzero
	// The look-up uses what is left of the previous window, so that it need not
	// wait for the load of the next.
	ahead := window(data, pos)
	for k, last := uint32(p.first-1), uint32(p.last); k < last; {
		entry, w := t.find(table, ahead), window(data, pos)
		s := t.steps[entry]
		if s.isLink() {
			p.pos = pos
			return false
		}
		ahead, pos = w<<(s.length()&63), pos+s.length()
		if s.advance() == endOfBlock {
			p.ended = int(t.raw(entry, s, w)) - 1
			break
		}
		k += s.advance()
		if value := t.value(entry, s, w); value != 0 {
			coefs[unzigzag[min(k, 63)]%64] = value << shift
			set |= 1 << min(k, 63)
		}
	}
	p.pos, *nonzero = pos, set
	return true
}

// refine reads the next bit of a block's band (G.1.2.3 of T.81). Runs count only
// the coefficients that are still zero, and each of the others that a run passes
// has a correction bit after the symbol.
func (p *pass) refine(coefs *block, nonzero *uint64, band uint64) bool {
	t, table, data, shift := p.tables, singleTable(p.block[0].ac), p.data, p.shift&15
	old := *nonzero & band
	pos, zeros, pending := p.pos, band&^old, old
	var corrections uint64 // the latest in the lowest bit
	for p.ended == 0 && zeros|pending != 0 {
		w := window(data, pos)
		entry := t.find(table, w)
		s := t.steps[entry]
		if s.isLink() {
			p.pos = pos
			return false
		}
		pos += s.length()
		if s.advance() == endOfBlock {
			p.ended = int(t.raw(entry, s, w))
			break
		}
		for range s.advance() - 1 {
			zeros &= zeros - 1
		}
		target := zeros & -zeros // 0 if the run leaves the band
		passed := pending & (target - 1)
		zeros, pending = zeros^target, pending^passed
		corrections, pos = appendBits(corrections, data, pos, bits.OnesCount64(passed))
		if value := t.value(entry, s, w); value != 0 && target != 0 {
			coefs[unzigzag[bits.TrailingZeros64(target)%64]%64] = value << shift
			*nonzero |= target
		}
	}
	if p.ended > 0 {
		p.ended--
		corrections, pos = appendBits(corrections, data, pos, bits.OnesCount64(pending))
	}
	p.pos = pos
	if coefs == &p.outside {
		return true
	}
	corrections <<= (64 - bits.OnesCount64(old)) & 63
	for ; old != 0; old, corrections = old&(old-1), corrections<<1 {
		coef := &coefs[unzigzag[bits.TrailingZeros64(old)%64]%64]
		*coef += (*coef>>15 | 1) << shift & int16(int64(corrections)>>63) // away from zero
	}
	return true
}

// appendBits shifts the n bits at pos into the low end of to.
func appendBits(to uint64, data []byte, pos uint32, n int) (uint64, uint32) {
	at := int(pos >> 3)
	w := window(data, pos) | uint64(data[at+8])>>(8-pos&7)
	return to<<(n&63) | w>>1>>((63-n)&63), pos + uint32(n)
}

// transformProgressive turns the coefficients of some of the MCUs held into samples.
func (d *Decoder) transformProgressive(mcus image.Rectangle) {
	for i := range d.count {
		blocks := d.component[i].blocksOf(mcus)
		for y := blocks.Min.Y; y < blocks.Max.Y; y++ {
			row, left := d.regionRow(i, y)
			d.transform(i, image.Pt(left, y), 1, row, 1, len(row))
		}
	}
}
