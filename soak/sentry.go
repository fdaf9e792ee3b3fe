package soak

import "time"

const (
	// fastestUse is the bytes a second that a subject may start to use up at any moment.
	fastestUse = 6 * gib
	// briskest is the least time between a sentry's looks.
	briskest = 5 * time.Millisecond
	// stoppingTime is how long a busy machine may take to look again and stop the subject.
	stoppingTime = 40 * time.Millisecond
)

// A sentry follows the memory or the disk that is left, which can run out between
// two samples. It looks the more often the less there is, and its looks are not recorded.
type sentry struct {
	track   int
	reserve float64
	began   time.Time

	left float64
	// The low-water mark at the last looks, and at the first looks in the last
	// iterations. A sawtooth that has been this low before is no danger.
	looks, rounds []Point
}

// rest is how long the sentry can look away.
func (s *sentry) rest() time.Duration {
	return max(briskest, fromSeconds((s.left-s.reserve)/fastestUse))
}

// see takes a look, and says whether the run must stop: what is left is below the reserve,
// or is falling so that it would be gone before the subject stops, or within two iterations.
func (s *sentry) see(left float64, iteration int) bool {
	low := Point{Time: time.Since(s.began), Iteration: iteration, Value: left}
	if n := len(s.looks); n > 0 {
		low.Value = min(left, s.looks[n-1].Value)
	}
	s.left, s.looks = left, lastThree(s.looks, low)
	// The first iteration may load much that the others do not.
	if n := len(s.rounds); iteration > 0 && (n == 0 || s.rounds[n-1].Iteration < iteration) {
		s.rounds = lastThree(s.rounds, low)
	}
	perSecond := steadyFall(s.looks, func(p Point) float64 { return p.Time.Seconds() })
	perIteration := steadyFall(s.rounds, func(p Point) float64 { return float64(p.Iteration) })
	return left < max(s.reserve, perSecond*stoppingTime.Seconds(), 2*perIteration)
}

func lastThree(points []Point, p Point) []Point {
	return append(points[max(0, len(points)-2):], p)
}

// steadyFall is the slower of the two falls between three points, for each unit of x.
func steadyFall(p []Point, x func(Point) float64) float64 {
	if len(p) < 3 || x(p[0]) == x(p[1]) || x(p[1]) == x(p[2]) {
		return 0
	}
	return min((p[0].Value-p[1].Value)/(x(p[1])-x(p[0])), (p[1].Value-p[2].Value)/(x(p[2])-x(p[1])))
}
