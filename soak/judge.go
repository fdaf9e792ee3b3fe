package soak

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/soak/internal/trend"
)

// A Verdict is the judgement of a series or a subject. A guard within its limits has none, which is "".
type Verdict string

// The verdicts, from best to worst. The first two pass.
const (
	Stable       Verdict = "stable"
	Plateau      Verdict = "plateau" // grew, then stopped
	Inconclusive Verdict = "inconclusive"
	Growing      Verdict = "growing"
	OverLimit    Verdict = "over-limit"
)

// Failed says whether v fails a run.
func (v Verdict) Failed() bool { return v != "" && v != Stable && v != Plateau }

// Compare orders verdicts from best to worst.
func (v Verdict) Compare(other Verdict) int {
	order := []Verdict{"", Stable, Plateau, Inconclusive, Growing, OverLimit}
	return cmp.Compare(uint(slices.Index(order, v)), uint(slices.Index(order, other))) // an unknown one is worst
}

// MinSamples is the fewest samples whose trend can be judged: 20.
const MinSamples = trend.MinPoints

// A Finding is a verdict and its grounds.
type Finding struct {
	Verdict Verdict `json:"verdict,omitempty"`
	// Reason goes on from the name of the series, as in "heap is growing by ...".
	Reason string `json:"reason"`
	// Needed is how many samples would be enough, if there were too few.
	Needed int `json:"needed,omitempty"`
	// Trend is nil if none could be measured.
	Trend *Trend `json:"trend,omitempty"`
	// TimeLeft is how long a growing series can go on before it meets its limit,
	// or uses up what it draws on. It is zero if there is no such limit.
	TimeLeft time.Duration `json:"-"`
}

// Judge gives the verdict on a series' points and gaps under its limits. It is a
// pure function. Points may be in any order; those that are not finite are left out.
//
// Where a restart took the series back down, each life of the process is judged by
// itself, so a fresh heap hides nothing. The longest life decides, unless
// another was growing and ended above all that the longest reached.
func Judge(s Series, restarts ...Restart) Finding {
	s.Points = slices.DeleteFunc(slices.Clone(s.Points), func(p Point) bool { return !finite(p.Value) })
	slices.SortStableFunc(s.Points, byTime)

	f := Finding{Reason: "is within its limits"}
	if !s.Guard {
		f = judgeLives(s.Metric, lives(s.Points, restarts))
	}
	if hole := blindSpot(s); hole != "" && f.Verdict.Compare(Inconclusive) <= 0 {
		f.Verdict, f.Reason = Inconclusive, hole
	}
	if len(s.Points) > 0 {
		if breach := cmp.Or(s.breach(slices.MaxFunc(s.Points, byValue)), s.breach(slices.MinFunc(s.Points, byValue))); breach != "" {
			f.Verdict, f.Reason, f.Needed = OverLimit, breach, 0
		}
	}
	return f
}

func finite(x float64) bool { return math.Abs(x) < 1e100 } // squares must not overflow

// breach says how a sample breaks a limit on the level, or returns "".
func (m Metric) breach(p Point) string {
	switch {
	case m.Max != 0 && p.Value > m.Max:
		return fmt.Sprintf("reached %s after %s, above its limit of %s", m.Unit.Format(p.Value), formatDuration(p.Time), m.Unit.Format(m.Max))
	case m.Reserve != 0 && p.Value < m.Reserve:
		return fmt.Sprintf("fell to %s after %s, below its reserve of %s", m.Unit.Format(p.Value), formatDuration(p.Time), m.Unit.Format(m.Reserve))
	}
	return ""
}

// blindSpot says why gaps hide too much of a series, or returns "": they may cover a fifth of the second half.
func blindSpot(s Series) string {
	if len(s.Gaps) == 0 {
		return ""
	}
	last := s.Gaps[len(s.Gaps)-1]
	if len(s.Points) == 0 {
		return "was never measured: " + last.Reason
	}
	end := max(last.To, s.Points[len(s.Points)-1].Time)
	var hidden time.Duration
	var missed int
	for _, g := range s.Gaps {
		hidden += max(0, g.To-max(g.From, end/2))
		if g.From >= end/2 {
			missed += g.Missed // iterations on a fake clock may take no time
		}
	}
	if hidden > end/10 || missed > max(s.Samples, len(s.Points))/10 {
		return "has gaps in too much of the second half: " + last.Reason
	}
	return ""
}

// lives cuts points at each restart that the series did not carry its level across.
func lives(points []Point, restarts []Restart) [][]Point {
	var lives [][]Point
	for _, r := range restarts {
		i := slices.IndexFunc(points, func(p Point) bool { return p.Time >= r.Time })
		if i > 0 && points[i].Value < points[i-1].Value {
			lives, points = append(lives, points[:i]), points[i:]
		}
	}
	return append(lives, points)
}

func judgeLives(m Metric, lives [][]Point) Finding {
	if len(lives) == 1 {
		return judgeLife(m, lives[0])
	}
	longest := slices.MaxFunc(lives, func(a, b []Point) int {
		return cmp.Or(cmp.Compare(a[len(a)-1].Time-a[0].Time, b[len(b)-1].Time-b[0].Time), len(a)-len(b))
	})
	f := judgeLife(m, longest)
	if f.Needed > 0 {
		f.Reason += " between restarts"
	}
	for _, life := range lives {
		// A short life that is still rising may only have been cut off in its warm-up.
		other := judgeLife(m, life)
		if other.Verdict.Compare(f.Verdict) > 0 && other.Verdict.Compare(Growing) >= 0 &&
			(f.Trend == nil || other.Trend.End > slices.MaxFunc(longest, byValue).Value) {
			f = other
		}
	}
	return f
}

func judgeLife(m Metric, points []Point) Finding {
	if len(points) < MinSamples {
		return Finding{Verdict: Inconclusive, Needed: MinSamples, Reason: fmt.Sprintf("has %d of the %d samples that it needs", len(points), MinSamples)}
	}
	t, shape := clearestTrend(points, trend.Threshold{Amount: m.MinGrowth, Share: m.MinShare})
	if t == nil {
		return Finding{Verdict: Inconclusive, Needed: 2 * len(points), Reason: "has too few samples spread over the second half of the run"}
	}
	f, format := Finding{Verdict: Stable, Trend: t}, m.Unit.Format
	tooFast := t.PerHour.Low > m.MaxPerHour && !t.slight() || shape == trend.Growing && t.PerHour.Value > m.MaxPerHour
	if !slices.ContainsFunc(points, func(p Point) bool { return p.Value != math.Round(p.Value) }) {
		t.Start, t.End = math.Round(t.Start), math.Round(t.End) // there are no 14.7 goroutines
	}
	switch {
	case m.MaxPerHour != 0 && tooFast:
		f.Verdict, f.Reason = OverLimit, fmt.Sprintf("is growing by %s, above its limit of %s an hour", t.rates(m.Unit, true), format(m.MaxPerHour))
	case shape == trend.Growing && m.MaxPerHour != 0:
		f.Reason = fmt.Sprintf("is growing by %s, within its limit of %s an hour", t.rates(m.Unit, true), format(m.MaxPerHour))
	case shape == trend.Growing:
		f.Verdict, f.Reason = Growing, "is growing by "+t.rates(m.Unit, true)
	case shape == trend.Creeping:
		f.Reason = fmt.Sprintf("rises by %s, but growth under %s does not count: a longer run would tell", t.rates(m.Unit, true), format(t.Detectable))
	case shape == trend.Settled:
		f.Verdict, f.Reason = Plateau, fmt.Sprintf("grew, then settled at %s; growth under %s would not show", format(t.End), format(t.Detectable))
	default:
		f.Reason = fmt.Sprintf("stays at %s; growth under %s would not show", format(t.End), format(t.Detectable))
	}
	if f.Verdict.Failed() && m.Max != 0 {
		f.TimeLeft = t.timeToGrow(m.Max - points[len(points)-1].Value)
	}
	return f
}
