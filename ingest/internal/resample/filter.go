package resample

import "github.com/millrace/millrace/ingest/internal/scratch"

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

// unit is the sum of each output's weights.
const unit = 1<<16 - 1

// A filter is an axis worked out as weights.
type filter struct {
	axis   Axis
	lo, hi int     // the pixels that it reads
	taps   int     // for every output
	starts []int32 // for each output, its first pixel, counted from lo
	// weights has taps for each output. Each is 16 bits, twice over, because
	// broadcasting 32 bits from memory takes no arithmetic unit.
	weights []uint32
	exact   []int
}

func (f *filter) set(a Axis) {
	if a == f.axis {
		return
	}
	f.axis = a
	f.lo, f.hi = a.reach()
	radius, gap := a.radius(), 2*a.Scaled
	f.taps = min((2*radius+gap-1)/gap, f.hi-f.lo)
	f.starts, f.weights, f.exact = scratch.Resized(f.starts, a.N), scratch.Resized(f.weights, a.N*f.taps), scratch.Resized(f.exact, f.taps)

	start := f.lo
	for i := range a.N {
		centre := a.centre(a.From + i)
		for a.place(start) <= centre-radius && start+f.taps < f.hi {
			start++
		}
		for j := range f.exact {
			distance := a.place(start+j) - centre
			f.exact[j] = max(0, radius-max(distance, -distance))
		}
		out := i
		if a.Reverse {
			out = a.N - 1 - i
		}
		f.starts[out] = int32(start - f.lo)
		normalize(f.weights[out*f.taps:][:f.taps], f.exact)
	}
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
