package jpeg

// A block is 64 coefficients, in the order in which the IDCT kernel multiplies
// them: see blockIndex.
type block [64]int16

// paired gives each frequency's rank in 0 4 2 6 1 3 5 7, the pairs that a
// one-dimensional IDCT multiplies and adds together.
var paired = [8]uint8{0, 4, 2, 5, 1, 6, 3, 7}

// blockIndex returns the place in a block of horizontal frequency u and
// vertical frequency v. Each quarter holds one pair of u for every v.
func blockIndex(u, v int) uint8 { return paired[u]/2*16 + paired[v]*2 + paired[u]%2 }

// unzigzag maps the order of coefficients in a file to their places in a block.
var unzigzag = func() (places [64]uint8) {
	k := 0
	for diagonal := range 15 {
		for i := max(0, diagonal-7); i <= min(diagonal, 7); i++ {
			u, v := i, diagonal-i
			if diagonal%2 == 1 {
				u, v = v, u
			}
			places[k] = blockIndex(u, v)
			k++
		}
	}
	return places
}()

// The IDCT is a matrix product in fixed point: cN is √2·cos(Nπ/16) in 13 bits,
// and two more bits of precision are kept between the passes. The generator has
// these constants too.
const (
	c1, c2, c3, c4, c5, c6, c7 = 11363, 10703, 9633, 8192, 6436, 4433, 2260

	rowShift    = 13 - 2
	columnShift = 13 + 2 + 3
	rowBias     = 1 << (rowShift - 1)
	columnBias  = 1<<(columnShift-1) + 128<<columnShift
)

// idctPlain dequantises and transforms every step-th of blocks, and zeroes it.
// The samples of each go to dst, whose rows are row bytes apart, stride bytes
// further along than the last block's.
func idctPlain(dst []byte, row, stride int, blocks []block, step int, quant *block) {
	for n := 0; n*step < len(blocks); n++ {
		coefs := &blocks[n*step]
		var rows [8][8]int16
		for v := range 8 {
			in, q := (*[50]int16)(coefs[2*v:]), (*[50]int16)(quant[2*v:])
			if in[0]|in[1]|in[16]|in[17]|in[32]|in[33]|in[48]|in[49] == 0 {
				continue
			}
			a, b, c, d, e, f, g, h := idct8(in[0]*q[0], in[1]*q[1], in[16]*q[16], in[17]*q[17],
				in[32]*q[32], in[33]*q[33], in[48]*q[48], in[49]*q[49], rowBias)
			out := &rows[v]
			out[0], out[1], out[2], out[3] = between(a), between(b), between(c), between(d)
			out[4], out[5], out[6], out[7] = between(e), between(f), between(g), between(h)
		}
		*coefs = block{}
		for x := range 8 {
			a, b, c, d, e, f, g, h := idct8(rows[0][x], rows[1][x], rows[2][x], rows[3][x],
				rows[4][x], rows[5][x], rows[6][x], rows[7][x], columnBias)
			out := dst[n*stride+x:]
			out[0], out[row], out[2*row], out[3*row] = sample(a), sample(b), sample(c), sample(d)
			out[4*row], out[5*row], out[6*row], out[7*row] = sample(e), sample(f), sample(g), sample(h)
		}
	}
}

// between scales a result of the first pass, and sample one of the second.
func between(sum int32) int16 { return int16(min(max(sum>>rowShift, -1<<15), 1<<15-1)) }
func sample(sum int32) byte   { return byte(min(max(sum>>columnShift, 0), 255)) }

// idct8 transforms eight frequencies, given in paired order. They are not an
// array, so that they stay in registers.
func idct8(i0, i4, i2, i6, i1, i3, i5, i7 int16, bias int32) (_, _, _, _, _, _, _, _ int32) {
	f0, f4, f2, f6 := int32(i0), int32(i4), int32(i2), int32(i6)
	f1, f3, f5, f7 := int32(i1), int32(i3), int32(i5), int32(i7)
	sum, difference := (f0+f4)*c4+bias, (f0-f4)*c4+bias
	outer, inner := f2*c2+f6*c6, f2*c6-f6*c2
	e0, e1, e2, e3 := sum+outer, difference+inner, difference-inner, sum-outer
	o0 := f1*c1 + f3*c3 + f5*c5 + f7*c7
	o1 := f1*c3 - f3*c7 - f5*c1 - f7*c5
	o2 := f1*c5 - f3*c1 + f5*c7 + f7*c3
	o3 := f1*c7 - f3*c5 + f5*c3 - f7*c1
	return e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0
}
