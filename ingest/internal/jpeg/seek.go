package jpeg

import (
	"encoding/binary"

	"github.com/millrace/millrace/ingest/internal/scratch"
)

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
	p.own = scratch.Resized(p.own, p.layOut(f, 1))
	p.points = p.own
	clear(p.points)
	for mcu := range s.total() {
		binary.LittleEndian.PutUint32(p.points[mcu*p.size:], starts[mcu*s.size])
	}
	// The predictors at the first MCU of a restart interval stay zero.
	for first := 0; first < s.total(); first += s.interval {
		later := p.points[(first+1)*p.size : min(first+s.interval, s.total())*p.size]
		if len(later) == 0 {
			continue
		}
		for i, b := range s.blocks() {
			t.addDifferences(later[4+2*b.component:], p.size, singleTable(b.dc), data, starts[first*s.size+i:], s.size)
		}
	}
}

// addDifferences adds to every size-th number of predictors the sum of the DC
// differences so far, which are at every step-th of starts.
func (t *tables) addDifferences(predictors []byte, size, table int, data []byte, starts []uint32, step int) {
	var sum int16
	for at, n := 0, 0; at+2 <= len(predictors); at, n = at+size, n+step {
		w := window(data, starts[n])
		i := t.find(table, w)
		sum += t.value(i, t.steps[i], w)
		predictor := predictors[at : at+2]
		binary.LittleEndian.PutUint16(predictor, binary.LittleEndian.Uint16(predictor)+uint16(sum))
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

// AppendIndex appends to dst an index of the indexable file that was just started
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
