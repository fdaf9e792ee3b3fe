// Package trend decides whether a series keeps growing.
//
// A leak is what is never given back, so the package looks at a series' floor:
// the lowest sample in each of a few dozen blocks, which a sawtooth or a spike
// leaves alone. It fits a line to the floor's second half, lets one event (a
// step, a drop, a fill that stops, a warm-up that dies away) explain what it can,
// and calls the series growing if the slope that remains is both large enough to
// matter and too large to be noise.
//
// The constants were chosen on the families of curves that the tests call tuned.
// After changing one, run the tests with -curves to see the error rates.
package trend

import (
	"math"
	"slices"
)

// MinPoints is the fewest points that [Analyse] takes.
const MinPoints = 20

const (
	minTail      = 6     // the fewest blocks in the second half that can be judged
	defaultShare = 0.015 // of the level, for a zero Threshold
)

// The shares of a run at which its parts begin.
const (
	warmUpEnd  = 0.2  // nothing before this is evidence
	secondHalf = 0.5  // a leak must show after this
	lastWord   = 0.86 // growth that stops later has not been seen to stop
)

// A Point is a sample. X is time, or any other measure of work done.
type Point struct{ X, Y float64 }

// A Threshold is the least growth that matters, over half a run: the larger of
// an amount and a share of the level. The zero value is 1.5% of the level.
type Threshold struct{ Amount, Share float64 }

// A Shape is what a series does.
type Shape int

// The shapes.
const (
	Flat     Shape = iota
	Settled        // grew, then stopped
	Creeping       // has not stopped, but has grown too little to count
	Growing
)

// A Result describes the end of a series, in the units of its points.
type Result struct {
	Shape Shape
	// Slope is the floor's final rate, and Low and High bound it at 95%.
	Slope, Low, High float64
	// The floor follows Slope between the Xs From and To, and ends at Level. To is
	// the last X, unless the series plunges at the end as a program's memory does on exit.
	From, To, Level float64
	// WarmUp is the X at which the floor first came up to that line.
	WarmUp float64
	// Detectable is the least growth over the second half that would be Growing.
	Detectable float64
}

// Analyse judges finite points in order of X. It reports false if too few of
// them lie in the second half to say anything.
func Analyse(points []Point, threshold Threshold) (Result, bool) {
	if len(points) < MinPoints || points[0].X == points[len(points)-1].X {
		return Result{}, false
	}
	run, origin, span := scale(points)
	if exit := run.blocks(fineBlocks, lowest).exit(); exit < 1 {
		run, origin, span = scale(points[:len(run.before(exit))+1])
	}
	floor := run.blocks(fineBlocks, lowest).withoutSpikes()
	if len(floor.from(secondHalf)) < minTail {
		return Result{}, false
	}
	sizes := newSizes(run, floor, threshold)
	f := clearestView(run, floor, sizes)
	margin := f.margin(0.975)
	result := Result{
		Slope: f.slope / span, Low: (f.slope - margin) / span, High: (f.slope + margin) / span,
		From: origin + f.from*span, To: origin + span, Level: f.level, Detectable: max(f.detectable, sizes.blur/2),
	}
	near := max(sizes.least, (floor.finalHeight()-floor[0].Y)/20)
	reached := slices.IndexFunc(floor, func(p Point) bool { return p.Y >= f.level-f.slope*(1-p.X)-near })
	result.WarmUp = origin + floor[max(0, reached)].X*span
	grown := lowest(floor.end()).Y - floor[0].Y
	switch {
	case f.growing && min(f.slope, floor.finalHeight()-lowest(floor).Y) > sizes.blur:
		result.Shape = Growing
	case f.slope-margin > max(grown, result.Detectable)/2:
		result.Shape = Creeping
	case grown > max(result.Detectable, sizes.clear):
		result.Shape = Settled
	}
	return result, true
}

// scale makes a curve of points, and returns what turns its X back.
func scale(points []Point) (run curve, origin, span float64) {
	origin, span = points[0].X, points[len(points)-1].X-points[0].X
	run = make(curve, len(points))
	for i, p := range points {
		run[i] = Point{(p.X - origin) / span, p.Y}
	}
	return run, origin, span
}

// clearestView returns the finding of whichever view of the run could see the
// least growth. The fine floor shows most of the shape, so another must clearly beat it.
func clearestView(run, floor curve, s sizes) finding {
	best := examine(floor.withoutTwoSteps(), s)
	for _, other := range []finding{
		examine(run.withoutWave().blocks(fineBlocks, lowest).withoutSpikes(), s),
		examine(run.blocks(fineBlocks, middle).withoutSpikes(), s), // for heavy noise
		examine(run.blocks(fineBlocks/2, lowest), s),               // for a slow sawtooth
		examineCycles(run.blocks(12, lowest), s),
		examineCycles(run.blocks(6, lowest), s),
		examineCycles(run.blocks(2*fineBlocks, lowest).troughs(), s),
	} {
		if other.detectable < 0.75*best.detectable {
			best = other
		}
	}
	// A floor that rises while the peaks fall is a swing that is dying down.
	if peaks := run.blocks(8, highest).from(0.3); best.growing && len(peaks) > 3 && slices.Max(peaks.rises()) < 0 {
		best.growing = false
	}
	if !best.growing && doubles(floor, s) {
		return finding{fit: floor.fitWith(nothing), growing: true, detectable: s.clear}
	}
	return best
}

// sizes are amounts of growth to compare a trend with.
type sizes struct {
	// least is the growth over the second half that matters.
	least float64
	// clear is the growth over the second half below which the evidence must be
	// overwhelming, since noise that wanders slowly can mimic so little.
	clear float64
	// roam is the most growth that a floor's wandering can excuse.
	roam float64
	// blur is how well the floor is known. Samples of a sawtooth miss its troughs by up
	// to one sample's rise, and if the two rhythms nearly agree, that error creeps like a trend.
	blur float64
}

func newSizes(run, floor curve, t Threshold) sizes {
	if t == (Threshold{}) {
		t.Share = defaultShare
	}
	level := math.Abs(middle(floor.from(secondHalf)).Y)
	least := max(t.Amount, t.Share*level, 1e-9*level, math.SmallestNonzeroFloat64) // rounding is not growth
	return sizes{
		least: least,
		clear: max(least, 0.05*min(level, math.Abs(floor[0].Y))),
		roam:  0.12 * level,
		blur:  1.1 * run.regularRise(),
	}
}
