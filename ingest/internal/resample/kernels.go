package resample

import "encoding/binary"

const (
	// The least sizes that the vector kernels take.
	blendWidth = 32
	tileSize   = 16

	// maxNarrowTaps is the most taps for which 16-bit sums are precise enough.
	maxNarrowTaps = 128
)

// kernels are the inner loops. Every set gives the same output as plainKernels,
// whose functions say what each does.
type kernels struct {
	blend     func(dst, src []byte, stride, width int, starts []int32, weights []uint32, taps int)
	transpose func(dst, src []byte, width, height int)
}

var plainKernels = kernels{blendPlain, transposePlain}

// blendPlain makes row i of dst the weighted sum of taps rows of src, from row
// starts[i] on. Each product is cut to 8 bits of fraction, and the sum starts
// with what that loses on average, as well as a half for rounding.
func blendPlain(dst, src []byte, stride, width int, starts []int32, weights []uint32, taps int) {
	const low, pair = 0x000000ff000000ff, 0x0000ffff0000ffff
	bias := uint64(128 + taps/2)
	for i, start := range starts {
		out, rows, weights := dst[i*width:][:width], src[int(start)*stride:], weights[i*taps:][:taps]
		x := 0
		for ; x+8 <= width; x += 8 { // two samples in each product
			a := bias<<32 | bias
			b, c, d := a, a, a
			for j, weight := range weights {
				v, w := binary.LittleEndian.Uint64(rows[j*stride+x:]), uint64(uint16(weight))
				a += v & low * w >> 8 & pair
				b += v >> 8 & low * w >> 8 & pair
				c += v >> 16 & low * w >> 8 & pair
				d += v >> 24 & low * w >> 8 & pair
			}
			binary.LittleEndian.PutUint64(out[x:], a>>8&low|b&(low<<8)|c&(low<<8)<<8|d&(low<<8)<<16)
		}
		for ; x < width; x++ {
			sum := uint32(bias)
			for j, weight := range weights {
				sum += uint32(rows[j*stride+x]) * (weight & unit) >> 8
			}
			out[x] = byte(sum >> 8)
		}
	}
}

// blendWide is blendPlain with exact products, for shrinking 64 times or more.
func blendWide(dst, src []byte, stride, width int, starts []int32, weights []uint32, taps int) {
	const chunk = 256
	for i, start := range starts {
		for x := 0; x < width; x += chunk {
			var sums [chunk]uint32
			n := min(chunk, width-x)
			for j, weight := range weights[i*taps:][:taps] {
				for k, v := range src[(int(start)+j)*stride+x:][:n] {
					sums[k] += uint32(v) * (weight & unit)
				}
			}
			for k, sum := range sums[:n] {
				dst[i*width+x+k] = byte((sum + unit/2) / unit)
			}
		}
	}
}

// transposePlain makes each of the width columns of src a row of dst.
func transposePlain(dst, src []byte, width, height int) {
	y := 0
	for ; y+4 <= height; y += 4 {
		rows := src[y*width:]
		a, b, c, d := rows[:width], rows[width:][:width], rows[2*width:][:width], rows[3*width:][:width]
		for x := range a {
			binary.LittleEndian.PutUint32(dst[x*height+y:], uint32(a[x])|uint32(b[x])<<8|uint32(c[x])<<16|uint32(d[x])<<24)
		}
	}
	for ; y < height; y++ {
		for x, v := range src[y*width:][:width] {
			dst[x*height+y] = v
		}
	}
}
