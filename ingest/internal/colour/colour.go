// Package colour converts planes of samples to RGB, and RGB to the layouts of a batch.
// An argument called planes holds equally long planes, one after another.
package colour

// A Model says what an image's channels mean.
type Model int

// The models. CMYK and YCCK are as Adobe writes them: 255 is no ink.
const (
	RGB   Model = iota
	Grey        // one channel
	YCbCr       // full range, as in JFIF
	CMYK
	YCCK
)

// Linear reports whether resampling before conversion to RGB gives the same
// pixels as resampling after it, rounding and clipping aside.
func (m Model) Linear() bool { return m != CMYK && m != YCCK }

var fastest = fastestKernels()

// ToRGB converts planes to the three planes of dst, which does not overlap them.
func ToRGB(dst, planes []byte, m Model) {
	n := len(dst) / 3
	switch m {
	case RGB:
		copy(dst, planes)
	case Grey:
		for c := range 3 {
			copy(dst[c*n:], planes[:n])
		}
	case YCbCr:
		kernelsFor(n).fromYCbCr(dst, planes[:3*n], n)
	case CMYK:
		darken(dst, planes[:3*n], planes[3*n:4*n], 0)
	case YCCK:
		ToRGB(dst, planes, YCbCr)
		darken(dst, dst, planes[3*n:4*n], 255)
	}
}

// darken multiplies three planes, each sample xor invert, by black.
func darken(dst, planes, black []byte, invert byte) {
	for at := 0; at < len(dst); at += len(black) {
		out, in := dst[at:][:len(black)], planes[at:][:len(black)]
		for i, k := range black {
			out[i] = byte((uint32(in[i]^invert)*uint32(k) + 127) / 255)
		}
	}
}

// Interleave turns three planes into pixels of three bytes.
func Interleave(dst, planes []byte) {
	n := len(planes) / 3
	kernelsFor(n).interleave(dst[:3*n], planes, n)
}

// A Scaling maps samples to numbers: each is multiplied by a factor, and then an
// offset is added. It repeats every three samples.
type Scaling struct {
	factor, offset [normalizeWidth]float32
}

// NewScaling returns the scaling with these factors and offsets.
func NewScaling(factor, offset [3]float32) *Scaling {
	s := new(Scaling)
	for i := range normalizeWidth {
		s.factor[i], s.offset[i] = factor[i%3], offset[i%3]
	}
	return s
}

// Apply scales src into dst.
func (s *Scaling) Apply(dst []float32, src []byte) {
	whole := len(src) - len(src)%normalizeWidth
	fastest.normalize(dst[:whole], src[:whole], s)
	normalizePlain(dst[whole:], src[whole:], s)
}
