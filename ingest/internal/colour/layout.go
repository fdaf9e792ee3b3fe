package colour

// Interleave turns planes into pixels of three bytes.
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
