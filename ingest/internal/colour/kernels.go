package colour

const (
	// vectorWidth is the least number of pixels that the vector kernels take.
	vectorWidth = 32
	// The vector kernel normalises a multiple of normalizeWidth samples.
	normalizeWidth = 24

	// JFIF's coefficients in 14 bits. The generator has them too.
	crToR, cbToG, crToG, cbToB = 22970, -5638, -11700, 29032
)

// kernels are the inner loops. Every set gives the same output as plainKernels,
// whose functions say what each does.
type kernels struct {
	upsample   func(dst, near, far []byte)
	fromYCbCr  func(r, g, b, y, cb, cr []byte)
	interleave func(dst, planes []byte, n int)
	normalize  func(dst []float32, src []byte, s *Scaling)
}

var plainKernels = kernels{upsamplePlain, fromYCbCrPlain, interleavePlain, normalizePlain}

func kernelsFor(pixels int) *kernels {
	if pixels < vectorWidth {
		return &plainKernels
	}
	return fastest
}

// upsamplePlain gives the two pixels between each sample and the next, for a row
// that lies nearer to one row of samples than to the other.
func upsamplePlain(dst, near, far []byte) {
	left := blend(near[0], far[0])
	for i := range len(dst) / 2 {
		right := blend(near[i+1], far[i+1])
		dst[2*i], dst[2*i+1], left = smooth(left, right, 1), smooth(right, left, 0), right
	}
}

// fromYCbCrPlain converts rows of one length, with 6 bits of fraction in between.
func fromYCbCrPlain(r, g, b, ys, cbs, crs []byte) {
	n := len(ys)
	r, g, b, cbs, crs = r[:n], g[:n], b[:n], cbs[:n], crs[:n]
	for i := range ys {
		y, cb, cr := int32(ys[i])<<6+32, int32(cbs[i])-128, int32(crs[i])-128
		r[i] = clip(y + cr*crToR>>8)
		g[i] = clip(y + cb*cbToG>>8 + cr*crToG>>8)
		b[i] = clip(y + cb*cbToB>>8)
	}
}

func clip(v int32) byte { return byte(min(max(v>>6, 0), 255)) }

// interleavePlain turns three planes of n samples into n pixels.
func interleavePlain(dst, planes []byte, n int) {
	r, g, b := planes[:n], planes[n:][:n], planes[2*n:][:n]
	for i := range r {
		*(*[3]byte)(dst[3*i:]) = [3]byte{r[i], g[i], b[i]}
	}
}

// normalizePlain applies s to src.
func normalizePlain(dst []float32, src []byte, s *Scaling) {
	for len(src) > 0 {
		n := min(len(src), normalizeWidth)
		for i, v := range src[:n] {
			// The conversion keeps the product from being fused with the addition.
			dst[i] = float32(float32(v)*s.factor[i]) + s.offset[i]
		}
		dst, src = dst[n:], src[n:]
	}
}
