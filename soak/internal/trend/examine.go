package trend

import (
	"math"
	"slices"
)

// A finding is what one view of a series shows.
type finding struct {
	fit
	growing    bool
	detectable float64
}

// blind is the finding of a view with too few points.
func blind() finding { return finding{detectable: math.Inf(1)} }

// weigh asks whether a fit's slope, over half the run, matters and is not noise.
func weigh(f fit, s sizes, confidence float64) finding {
	noise := f.margin(confidence) / 2
	detectable := max(s.least, noise, min(s.clear, 3*noise))
	return finding{fit: f, growing: f.slope/2 >= detectable, detectable: detectable}
}

// examine judges a floor of many blocks.
func examine(floor curve, s sizes) finding {
	tail, body := floor.from(secondHalf), floor.from(warmUpEnd)
	if len(tail) < minTail {
		return blind()
	}
	tailFit, _ := explain(tail, s)
	f := weigh(tailFit, s, 0.998)

	bodyFit, straight := explain(body, s)
	warm := body.bestDecay()
	switch {
	case warm.size > 0 && body.prefers(warm.sse, body.fitWith(nothing).sse, 30) && warm.sse < 1.5*bodyFit.sse:
		// What is left of a warm-up is not a leak; only the slope beneath it can be.
		f.growing = f.growing && warm.slope/2 >= s.least && warm.slope >= f.slope/4
	case straight && !f.growing:
		// A line that has held since the warm-up is known better than its second half alone.
		whole := weigh(bodyFit, s, 0.9995)
		if whole.detectable < f.detectable && (!whole.growing || tail.fitWith(nothing).slope > whole.slope/2) {
			f = whole
		}
	}
	f = f.beyondWandering(body, s)
	if f.growing {
		rest := body.withoutSteps(2)
		f.growing = rest.finalHeight()-lowest(rest).Y > min(f.detectable, s.clear) && climbs(floor, f, s)
	}
	return f
}

// beyondWandering asks for well over the growth that the floor has shown it can lose: what
// comes and goes, as a pool's buffers do, may happen to be coming at the end. A single
// drop is no sign of that.
func (f finding) beyondWandering(body curve, s sizes) finding {
	wander := min(s.roam, 3*body.withoutDrop().deepestFall())
	f.growing = f.growing && f.slope*(1-max(secondHalf, f.from)) >= wander
	f.detectable = max(f.detectable, wander)
	return f
}

// explain fits c with a line, and with a step or a ramp as well if one is plainly there.
func explain(c curve, s sizes) (f fit, straight bool) {
	n, line := float64(len(c)), c.fitWith(nothing)
	if math.Sqrt(line.sse/n) < s.least/100 {
		return line, true
	}
	best, alone := c.bestRamp()
	// Growth in bursts pauses by chance. It has not stopped if the pause
	// cannot be told from growth at a third of its usual rate.
	paused := best.from > c[0].X && best.size > 0 && c.deepestFall() < line.slope/25 &&
		best.slope+best.margin(0.9) > line.slope/3 && best.slope < best.margin(0.998)
	beatsLine := func(sse, evidence float64) bool {
		if math.Sqrt((line.sse-sse)/n) < s.clear/5 {
			sse *= 2 // wandering noise can bend a line that much
		}
		return c.prefers(sse, line.sse, evidence)
	}
	switch {
	case paused:
	case beatsLine(alone.alone, 10) && alone.alone < 2*best.sse:
		return alone, false
	case beatsLine(best.sse, 60):
		return best, false
	}
	return line, true
}

// prefers says whether a richer fit of c beats a simpler one, by an F statistic of about evidence.
func (c curve) prefers(richerSSE, simplerSSE, evidence float64) bool {
	return richerSSE*(1+evidence/float64(len(c))) < simplerSSE
}

// climbs says whether a floor is reaching new heights, or has risen for too long to
// be part of a cycle: for the whole second half, or all along but for one drop.
func climbs(floor curve, f finding, s sizes) bool {
	body := floor.from(warmUpEnd)
	earlier := body.before(0.75)
	if len(earlier) == 0 || floor.finalHeight()-highest(earlier).Y > max(f.detectable/4, f.slope/20) {
		return true
	}
	// Where teeth hide the heights, the troughs of each fifth of the run tell.
	if fifths := body.blocks(5, lowest); len(fifths) == 4 && slices.Min(fifths.rises()) > f.slope/20 {
		return true
	}
	steady := func(c curve) bool { return c.deepestFall() < f.slope/8 && c.finalHeight()-c[0].Y > f.slope/3 }
	return steady(floor.from(secondHalf)) || f.slope/2 > s.blur && steady(body.withoutDrop())
}

// examineCycles judges a floor of a few points, which has room only for a line and a step.
func examineCycles(floor curve, s sizes) finding {
	body := floor.from(0.8 * warmUpEnd) // a point stands for a long stretch
	if len(body) < 4 {
		return blind()
	}
	f := weigh(body.fitWith(nothing), s, 0.999)
	lately, stepless := body[len(body)/2:].fitWith(nothing), body.withoutSteps(1).fitWith(nothing)
	f.growing = f.growing && lately.slope > 0.7*f.slope && stepless.slope > f.slope/2
	return f.beyondWandering(body, s)
}

// doubles recognises a table that is reallocated at twice its size whenever it
// fills. Half a run holds only one of its steps, but that step is not single.
func doubles(floor curve, s sizes) bool {
	step := func(from, to float64) (at, height float64) {
		for i := 2; i < len(floor); i++ {
			if x, h := floor[i-1].X, floor[i].Y-floor[i-2].Y; x >= from && x <= to && h > height {
				at, height = x, h
			}
		}
		return at, height
	}
	at, last := step(secondHalf, 1)
	_, second := step(0.4*at, 0.6*at)
	_, first := step(0.15*at, 0.35*at)
	twice := func(a, b float64) bool { return a > 1.5*b && a < 2.7*b }
	return last > s.clear && twice(last, second) && twice(second, first) && first > 4*floor.jitter() && floor.deepestFall() < first
}
