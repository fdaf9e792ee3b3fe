package jpeg

import "encoding/binary"

// minSpacing is the least number of blocks between the points of an index.
// Closer points take memory and save no time that can be measured.
const minSpacing = 12

// seekPoints says how to start decoding in the middle of a scan. A point is the
// position of an MCU (4 bytes) and each component's DC predictor there (2 bytes).
// Every row of MCUs has one at its start, and then at regular spacing.
type seekPoints struct {
	points  []byte
	spacing int // in MCUs
	perRow  int
	size    int    // of a point
	own     []byte // the memory behind points, unless they are the caller's
}

// layOut sets the spacing, and returns the number of bytes in the points.
func (p *seekPoints) layOut(f *file, spacing int) int {
	p.spacing, p.perRow, p.size = spacing, ceilDiv(f.scan.mcus.X, spacing), 4+2*f.count
	return p.perRow * f.scan.mcus.Y * p.size
}

func (p *seekPoints) point(x, y int) []byte {
	return p.points[(y*p.perRow+x/p.spacing)*p.size:][:p.size]
}

// at returns the point of the MCU (x, y), where x is a multiple of the spacing.
func (p *seekPoints) at(x, y int) (pos uint32, predictors [maxComponents]int16) {
	point := p.point(x, y)
	for i := range (p.size - 4) / 2 {
		predictors[i] = int16(binary.LittleEndian.Uint16(point[4+2*i:]))
	}
	return binary.LittleEndian.Uint32(point), predictors
}

// build makes a point for every MCU, given where each block starts.
func (p *seekPoints) build(f *file, t *tables, data []byte, starts []uint32) {
	s := &f.scan
	size := p.layOut(f, 1)
	p.own = resized(p.own, size+2*maxComponents)
	p.points = p.own[:size]
	// The predictors are packed as a point stores them.
	var packed uint64
	var table [maxMCUBlocks]int
	var shift [maxMCUBlocks]uint8
	for i, b := range s.blocks() {
		table[i], shift[i] = singleTable(b.dc), uint8(16*b.component)
	}
	out, untilRestart := p.own, 0
	for ; len(starts) > 0; starts = starts[s.size:] {
		if untilRestart == 0 {
			packed, untilRestart = 0, s.interval
		}
		untilRestart--
		binary.LittleEndian.PutUint32(out, starts[0])
		binary.LittleEndian.PutUint64(out[4:], packed)
		out = out[p.size:]
		for i, pos := range starts[:s.size] {
			w := window(data, pos)
			entry := t.find(table[i], w)
			field := uint64(0xffff) << (shift[i] & 63)
			sum := packed + uint64(uint16(t.value(entry, t.steps[entry], w)))<<(shift[i]&63)
			packed = packed&^field | sum&field
		}
	}
}

// adopt takes the points from an index, and reports whether it suits the scan.
func (p *seekPoints) adopt(f *file, index []byte) bool {
	if len(index) < 2 || f.scan.count != f.count {
		return false
	}
	spacing := int(binary.LittleEndian.Uint16(index))
	p.points = index[2:]
	return spacing > 0 && p.layOut(f, spacing) == len(p.points)
}

// Indexable reports whether the open file can use an index: whether it has a single scan.
func (d *Decoder) Indexable() bool { return !d.progressive && d.scan.count == d.count }

// AppendIndex appends to dst an index of the indexable file that was just decoded
// without one: as dense as fits in size bytes, but with a point for each row at least.
func (d *Decoder) AppendIndex(dst []byte, size int) []byte {
	s, all := &d.scan, &d.seek
	perRow := max(1, (size-2)/(all.size*s.mcus.Y))
	spacing := max(ceilDiv(s.mcus.X, perRow), ceilDiv(minSpacing, s.size))
	dst = binary.LittleEndian.AppendUint16(dst, uint16(spacing))
	for y := range s.mcus.Y {
		for x := 0; x < s.mcus.X; x += spacing {
			dst = append(dst, all.point(x, y)...)
		}
	}
	return dst
}
