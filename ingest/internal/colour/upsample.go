package colour

import (
	"image"
	"slices"
)

// A Component holds one channel's samples for a region of an image.
type Component struct {
	Pix    []byte
	Stride int
	// Origin is the sample at Pix[0].
	Origin image.Point
	X, Y   Sampling
}

// A Sampling says how samples relate to pixels along one axis. The zero value is
// one for one.
type Sampling struct {
	// There are Samples for every Pixels, and Len in all.
	Samples, Pixels, Len int
	// Smooth, for one sample in two pixels, makes a pixel three quarters of its
	// own sample and one quarter of the nearest other. Otherwise it is its own.
	// Y is smooth only if X is too, or is one for one.
	Smooth bool
}

// sources returns the two samples that pixel x is made of.
func (s *Sampling) sources(x int) (own, other int) {
	if s.Smooth {
		return x >> 1, min(max(x>>1+2*(x&1)-1, 0), s.Len-1)
	}
	if s.Samples != s.Pixels {
		x = x * s.Samples / s.Pixels
	}
	return x, x
}

// row returns the pixels of row y from left up to right, in buffer if they are
// not simply the samples.
func (c *Component) row(buffer *[]byte, y, left, right int) []byte {
	own, other := c.Y.sources(y)
	near, far, x0 := c.Pix[(own-c.Origin.Y)*c.Stride:], c.Pix[(other-c.Origin.Y)*c.Stride:], c.Origin.X
	if c.X.Samples == c.X.Pixels && own == other {
		return near[left-x0 : right-x0]
	}
	*buffer = slices.Grow((*buffer)[:0], right-left)
	out := (*buffer)[:right-left]
	switch {
	case c.X.Smooth:
		// Two pixels lie between neighbouring samples. One may be left at each end.
		first := left | 1
		if pairs := (right - first) / 2; pairs > 0 {
			at := first/2 - x0
			kernelsFor(2*pairs).upsample(out[first-left:][:2*pairs], near[at:][:pairs+1], far[at:][:pairs+1])
		}
		for _, x := range [2]int{left, right - 1} {
			a, b := c.X.sources(x)
			out[x-left] = smooth(blend(near[a-x0], far[a-x0]), blend(near[b-x0], far[b-x0]), x&1)
		}
	case c.X.Samples == c.X.Pixels:
		near, far = near[left-x0:right-x0], far[left-x0:right-x0]
		for i := range out {
			out[i] = byte((blend(near[i], far[i]) + 1 + y&1) >> 2)
		}
	default:
		at, phase := left*c.X.Samples/c.X.Pixels-x0, left*c.X.Samples%c.X.Pixels
		for i := range out {
			out[i] = near[at]
			if phase += c.X.Samples; phase >= c.X.Pixels {
				at, phase = at+1, phase-c.X.Pixels
			}
		}
	}
	return out
}

func blend(near, far byte) int { return 3*int(near) + int(far) }

// smooth blends two blends. Halves round up and down in turn, as in libjpeg.
func smooth(near, far, odd int) byte { return byte((3*near + far + 8 - odd) >> 4) }
