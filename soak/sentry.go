package soak

import (
	"cmp"
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

const (
	// fastestUse is the bytes a second that a subject may start to use up at any moment.
	fastestUse = 6 * gib
	// briskest is the least time between a sentry's looks.
	briskest = 5 * time.Millisecond
	// calmest is the least while nothing is being used up, which bounds the cost in a small container.
	calmest = 150 * time.Millisecond
	// stoppingTime is how long a busy machine may take to look again and stop the subject.
	stoppingTime = 40 * time.Millisecond
)

// A sentry follows the memory or the disk that is left, which can run out between
// two samples. It looks the more often the less there is, and its looks are not recorded.
type sentry struct {
	track   int
	reserve float64
	laps    *laps
	began   time.Time

	left, leftAtPause float64
	fell              time.Duration // when the low-water mark last fell by a tenth
	// The low-water mark at the last looks, and at the first looks in the last
	// iterations. A sawtooth that has been this low before is no danger.
	looks, rounds []Point
}

// rest is how long the sentry can look away.
func (s *sentry) rest() time.Duration {
	least := briskest
	if now := s.looks[len(s.looks)-1]; now.Time > s.fell+time.Second && s.left > 2*s.reserve {
		least = calmest
	}
	return max(least, seconds.ToDuration((s.left-s.reserve)/fastestUse))
}

// see takes a look, and says whether the run must stop: what is left is below the reserve,
// or is falling so that it would be gone before the subject stops, or within two iterations.
func (s *sentry) see(left float64) bool {
	iteration := s.laps.iterations()
	low := Point{Time: time.Since(s.began), Iteration: iteration, Value: left}
	if n := len(s.looks); n > 0 {
		low.Value = min(left, s.looks[n-1].Value)
	}
	s.left, s.looks = left, lastThree(s.looks, low)
	if s.leftAtPause = cmp.Or(s.leftAtPause, left); low.Value < 0.9*s.leftAtPause {
		// An iteration that has begun cannot be taken back, so look before the next one.
		s.leftAtPause, s.fell = low.Value, low.Time
		s.laps.wantPause.Store(true)
	}
	// The first iteration may load much that the others do not.
	if n := len(s.rounds); iteration > 0 && (n == 0 || s.rounds[n-1].Iteration < iteration) {
		s.rounds = lastThree(s.rounds, low)
	}
	var perSecond, perIteration float64
	if first := s.looks[0]; len(s.looks) == 3 {
		perSecond = (first.Value - low.Value) / max(briskest, low.Time-first.Time).Seconds()
	}
	if r := s.rounds; len(r) == 3 {
		fall := func(a, b Point) float64 { return (a.Value - b.Value) / float64(b.Iteration-a.Iteration) }
		perIteration = min(fall(r[0], r[1]), fall(r[1], r[2])) // one step down is no trend
	}
	return left < max(s.reserve, perSecond*stoppingTime.Seconds(), 2*perIteration)
}

func lastThree(points []Point, p Point) []Point {
	return append(points[max(0, len(points)-2):], p)
}
