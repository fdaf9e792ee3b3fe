package resample

// An Axis maps one direction of an image to the output. The pixels from Lo up to
// Hi are scaled to Scaled pixels, and N of those are produced, starting at From.
// Nothing outside Lo to Hi is read.
type Axis struct {
	Lo, Hi  int
	Scaled  int
	From, N int
	Reverse bool // produce the last first
}

// Mirror returns the axis that gives the same output from an image of the given
// length that is stored the other way round.
func (a Axis) Mirror(length int) Axis {
	a.Lo, a.Hi = length-a.Hi, length-a.Lo
	a.From, a.Reverse = a.Scaled-a.From-a.N, !a.Reverse
	return a
}

// The filter is a triangle, one source pixel or one scaled pixel in radius,
// whichever is wider. In units of 1/(2·Scaled) source pixels everything about it
// is a whole number, so its weights are the same on every machine.
func (a Axis) radius() int      { return 2 * max(a.Hi-a.Lo, a.Scaled) }
func (a Axis) centre(i int) int { return (2*i + 1) * (a.Hi - a.Lo) }
func (a Axis) place(x int) int  { return (2*(x-a.Lo) + 1) * a.Scaled }

// reach returns the range of pixels that have weight in some output.
func (a Axis) reach() (lo, hi int) {
	lo = (a.centre(a.From) - a.radius() + a.Scaled) / (2 * a.Scaled)
	hi = (a.centre(a.From+a.N-1) + a.radius() + a.Scaled - 1) / (2 * a.Scaled)
	return a.Lo + max(lo, 0), min(a.Lo+hi, a.Hi)
}

// A Sampling says how a plane's samples relate to the image's pixels along one
// axis. The zero value is one for one.
type Sampling struct {
	// There are Samples for every Pixels, and Len in all.
	Samples, Pixels, Len int
	// Smooth, for one sample in two pixels, makes a pixel three quarters of its
	// own sample and one quarter of the nearest other. Otherwise it is its own.
	Smooth bool
}

// sources returns the two samples that pixel x is made of.
func (s Sampling) sources(x int) (own, other int) {
	if s.Smooth {
		return x >> 1, min(max(x>>1+2*(x&1)-1, 0), s.Len-1)
	}
	if s.Samples != s.Pixels {
		x = x * s.Samples / s.Pixels
	}
	return x, x
}

// span returns the range of samples that the pixels from lo up to hi are made of.
func (s Sampling) span(lo, hi int) (first, end int) {
	a, b := s.sources(lo)
	c, d := s.sources(hi - 1)
	return min(a, b), max(c, d) + 1
}

// unit is the sum of each output's weights.
const unit = 1<<16 - 1

// A filter is an axis and a sampling worked out as weights.
type filter struct {
	axis     Axis
	sampling Sampling

	lo, hi int     // the samples that it reads
	taps   int     // for every output
	starts []int32 // for each output, its first sample, counted from lo
	// weights has taps for each output. Each is 16 bits, twice over, because
	// broadcasting 32 bits from memory takes no arithmetic unit.
	weights []uint32
	exact   []int
}

func (f *filter) set(a Axis, s Sampling) {
	if s.Samples == s.Pixels {
		s = Sampling{}
	}
	if a == f.axis && s == f.sampling {
		return
	}
	f.axis, f.sampling = a, s
	lo, hi := a.reach()
	f.lo, f.hi = s.span(lo, hi)

	radius, gap := a.radius(), 2*a.Scaled
	f.taps = (2*radius + gap - 1) / gap // pixels under the triangle, at most
	if s.Smooth {
		f.taps = (f.taps+1)/2 + 2
	} else if s.Pixels > 0 {
		f.taps = ((f.taps-1)*s.Samples+s.Pixels-1)/s.Pixels + 1
	}
	f.taps = min(f.taps, f.hi-f.lo)
	f.starts, f.weights, f.exact = resized(f.starts, a.N), resized(f.weights, a.N*f.taps), resized(f.exact, f.taps)

	for i := range a.N {
		centre := a.centre(a.From + i)
		for a.place(lo) <= centre-radius {
			lo++
		}
		start := f.weigh(lo, hi, a.place(lo)-centre, gap, radius)
		out := i
		if a.Reverse {
			out = a.N - 1 - i
		}
		f.starts[out] = int32(start - f.lo)
		normalize(f.weights[out*f.taps:][:f.taps], f.exact)
	}
}

// weigh sets exact to the weights of one output's samples, and returns the first
// of those. Its first pixel is x, at distance from its centre; none is hi or more.
func (f *filter) weigh(x, hi, distance, gap, radius int) (start int) {
	exact := f.exact
	if f.sampling.Pixels == 0 {
		start = min(x, f.hi-f.taps)
		distance -= (x - start) * gap
		for j := range exact {
			exact[j] = max(0, radius-max(distance, -distance))
			distance += gap
		}
		return start
	}
	start, _ = f.sampling.span(x, x+1)
	start = min(start, f.hi-f.taps)
	clear(exact)
	for ; x < hi && distance < radius; x, distance = x+1, distance+gap {
		weight := radius - max(distance, -distance)
		own, other := f.sampling.sources(x)
		exact[own-start] += 3 * weight
		exact[other-start] += weight
	}
	return start
}

// normalize rounds the running sum and not each weight, so that they add up to unit.
func normalize(weights []uint32, exact []int) {
	total := 0
	for _, w := range exact {
		total += w
	}
	scale := unit / float64(total)
	sum, previous := 0, uint32(0)
	for j, w := range exact {
		sum += w
		// The conversion keeps the product from being fused with the addition.
		next := uint32(float64(float64(sum)*scale) + 0.5)
		weights[j], previous = (next-previous)*0x10001, next
	}
}
