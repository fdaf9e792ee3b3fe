package soak

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/soak/internal/trend"
)

// A Trend is the line that the floor of a series follows at the end.
type Trend struct {
	// WarmUp is when the floor first came up to the line.
	WarmUp time.Duration `json:"-"`
	// From and To are the stretch that the line was fitted to; Start and End are its levels there.
	From  time.Duration `json:"-"`
	To    time.Duration `json:"-"`
	Start float64       `json:"start"`
	End   float64       `json:"end"`

	PerHour      Rate `json:"per_hour"`
	PerIteration Rate `json:"per_iteration,omitzero"`
	// Detectable is the least growth over the second half of the run that could have been seen.
	Detectable float64 `json:"detectable"`
}

// A Rate is an estimate with its 95% interval.
type Rate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// slight says whether the growth along t is far too little to be seen as a trend.
func (t *Trend) slight() bool { return t.End-t.Start < t.Detectable/10 }

// clearestTrend also looks at the first sample after each iteration, which is taken at
// rest. A file that is written anew, and longer each time, has a floor of zero and still leaks.
func clearestTrend(points []Point, threshold trend.Threshold) (*Trend, trend.Shape) {
	t, shape := measureTrend(points, threshold)
	if t == nil || shape == trend.Growing || !iterationsAreEven(points) {
		return t, shape
	}
	atRest := slices.CompactFunc(slices.Clone(points), func(a, b Point) bool { return a.Iteration == b.Iteration })
	if len(atRest) < len(points) {
		if other, shape := measureTrend(atRest, threshold); shape == trend.Growing && other.Detectable <= 1.1*t.Detectable {
			return other, shape
		}
	}
	return t, shape
}

// measureTrend returns nil if the points cannot be judged.
func measureTrend(points []Point, threshold trend.Threshold) (*Trend, trend.Shape) {
	position := func(p Point) float64 { return p.Time.Seconds() }
	if iterationsAreEven(points) {
		// Leaks follow work done, and a busy machine stretches time unevenly.
		position = func(p Point) float64 { return float64(p.Iteration) }
	}
	curve := make([]trend.Point, len(points))
	for i, p := range points {
		curve[i] = trend.Point{X: position(p), Y: p.Value}
	}
	r, ok := trend.Analyse(curve, threshold)
	if !ok {
		return nil, 0
	}
	at := func(x float64) Point {
		i, _ := slices.BinarySearchFunc(curve, x, func(p trend.Point, x float64) int { return cmp.Compare(p.X, x) })
		return points[min(i, len(points)-1)]
	}
	from, last := at(r.From), at(r.To)
	span := position(last) - position(from)
	per := func(units float64) Rate {
		if units <= 0 {
			return Rate{}
		}
		return Rate{Value: r.Slope * span / units, Low: r.Low * span / units, High: r.High * span / units}
	}
	return &Trend{
		WarmUp: at(r.WarmUp).Time, From: from.Time, To: last.Time, Start: r.Level - r.Slope*span, End: r.Level,
		PerHour: per((last.Time - from.Time).Hours()), PerIteration: per(iterationsBetween(from, last)), Detectable: r.Detectable,
	}, r.Shape
}

// iterationsBetween is zero where there are too few for a rate to mean anything.
func iterationsBetween(a, b Point) float64 {
	if n := b.Iteration - a.Iteration; n > 1 {
		return float64(n)
	}
	return 0
}

// iterationsAreEven says whether there are many iterations, in order, none with a tenth of the points.
func iterationsAreEven(points []Point) bool {
	distinct, same := 1, 1
	for i := 1; i < len(points); i++ {
		same++
		if points[i].Iteration > points[i-1].Iteration {
			distinct, same = distinct+1, 1
		}
		if points[i].Iteration < points[i-1].Iteration || same > len(points)/10 {
			return false
		}
	}
	return distinct >= MinSamples
}

func (t *Trend) rates(u Unit, intervals bool) string {
	text := func(r Rate, per string) string {
		if low, high := u.Format(r.Low), u.Format(r.High); intervals && low != high {
			return fmt.Sprintf("%s an %s (%s to %s)", u.Format(r.Value), per, low, high)
		}
		return u.Format(r.Value) + " an " + per
	}
	switch {
	case t.PerIteration == Rate{}:
		return text(t.PerHour, "hour")
	case t.PerHour == Rate{}:
		return text(t.PerIteration, "iteration")
	}
	return text(t.PerHour, "hour") + ", or " + text(t.PerIteration, "iteration")
}

// timeToGrow is how long the trend takes to add room, or zero if it never does.
func (t *Trend) timeToGrow(room float64) time.Duration {
	if t.PerHour.Value <= 0 || room <= 0 {
		return 0
	}
	return seconds.ToDuration(room / t.PerHour.Value * 3600)
}
