package jpeg

import "image"

// A run is the MCUs of one row that a lane is decoding, from a seek point on.
// The lane takes them in legs, as many at a time as its route holds.
type run struct {
	x, y       int // where the leg starts
	n          int // MCUs in the leg
	end        int // where the run ends
	predictors [maxComponents]int16
}

// findSeekPoints prepares a sequential scan for decoding.
func (d *Decoder) findSeekPoints(index []byte) error {
	s, m := &d.scan, d.machine
	for _, b := range s.blocks() {
		if err := m.load(&d.file, b.dc); err != nil {
			return err
		}
		if err := m.load(&d.file, b.ac); err != nil {
			return err
		}
	}
	if !d.seek.adopt(&d.file, index) {
		d.locator.machine, d.locator.stream, d.locator.kernels = m, &d.stream, d.kernels
		starts, err := d.locator.locate(s)
		if err != nil {
			return err
		}
		d.seek.build(&d.file, &m.tables, d.stream.bytes, starts)
	}
	return nil
}

// decodeSequential decodes the scan's samples for some of the MCUs held.
func (d *Decoder) decodeSequential(mcus image.Rectangle) error {
	if s := &d.scan; s.count == 1 { // its own MCUs are single blocks
		mcus = d.component[s.block[0].component].blocksOf(mcus).Intersect(image.Rectangle{Max: s.mcus})
	}
	if !d.decodeMCUs(mcus) {
		clear(d.machine.coefs[:])
		return damaged("it does not match its index")
	}
	return nil
}

// decodeMCUs cuts the rows of window into runs, and keeps every lane busy with
// one. Locating has checked the data, so only a wrong index makes it fail.
func (d *Decoder) decodeMCUs(window image.Rectangle) bool {
	s, m := &d.scan, d.machine
	m.setRoute(s.blocks(), decodeBlocks, false)
	leg, spacing := m.length/s.size, d.seek.spacing
	left := window.Min.X - window.Min.X%spacing
	span := max(1, leg/spacing) * spacing
	x, y := left, window.Min.Y

	var runs [lanes]run
	// resume starts a lane on its run's next leg, or else on the next run.
	resume := func(lane int) bool {
		r, pos := &runs[lane], m.pos[lane]
		if r.x += r.n; r.x == r.end {
			if y == window.Max.Y {
				m.idle(lane)
				return true
			}
			r.x, r.y, r.end = x, y, min(x+span, window.Max.X)
			pos, r.predictors = d.seek.at(x, y)
			if x += span; x >= window.Max.X {
				x, y = left, y+1
			}
		}
		r.n = min(leg, r.end-r.x)
		if len(d.stream.bounds) > 2 {
			mcu := r.y*s.mcus.X + r.x
			r.n = min(r.n, s.interval-mcu%s.interval)
			if mcu%s.interval == 0 {
				pos, r.predictors = d.stream.bounds[mcu/s.interval], [maxComponents]int16{}
			}
		}
		m.start(lane, pos, r.n*s.size)
		return pos < d.stream.end()
	}

	for lane := range lanes {
		if !resume(lane) {
			return false
		}
	}
	for m.busy() {
		lane := d.kernels.decode(m, d.stream.bytes)
		if m.blocksLeft(lane) > 0 {
			return false
		}
		r := &runs[lane]
		d.transformLeg(r, m.coefs[lane][m.firstBlock(r.n*s.size):m.length+1], window.Min.X)
		if !resume(lane) {
			return false
		}
	}
	return true
}

// transformLeg turns a leg's blocks into samples, from the MCU at left on, and
// leaves them all zero.
func (d *Decoder) transformLeg(r *run, blocks []block, left int) {
	s := &d.scan
	for mcu := blocks; len(mcu) > 0; mcu = mcu[s.size:] {
		for i := range s.blocks() {
			predictor := &r.predictors[s.block[i].component%maxComponents]
			*predictor += mcu[i][0]
			mcu[i][0] = *predictor
		}
	}
	outside := min(r.n, max(0, left-r.x))
	clear(blocks[:outside*s.size])
	if outside == r.n {
		return
	}
	for i := range s.blocks() {
		b := &s.block[i]
		at := image.Pt((r.x+outside)*b.per.X, r.y*b.per.Y).Add(b.offset)
		d.transform(b.component, at, b.per.X, blocks[outside*s.size+i:], s.size, r.n-outside)
	}
}

// transform runs the IDCT on n blocks of component i: every step-th of blocks,
// into every stride-th block of a row of the plane, from at on.
func (d *Decoder) transform(i int, at image.Point, stride int, blocks []block, step, n int) {
	c := &d.component[i]
	held := c.blocksOf(d.held)
	at = at.Sub(held.Min)
	row := 8 * held.Dx()
	dst := d.buffers[i].pix[8*(at.Y*row+at.X):]
	d.kernels.idct(dst[:7*row+8*((n-1)*stride+1)], row, 8*stride, blocks[:(n-1)*step+1], step, &c.quant)
}
