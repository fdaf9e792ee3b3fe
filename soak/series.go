package soak

import (
	"cmp"
	"slices"
	"time"
)

// A Series is the samples of one metric.
type Series struct {
	Metric
	// Finding is what [Judge] made of the series.
	Finding Finding `json:"finding"`
	// Causes says where the growth came from, largest first, if the series is
	// growing or over its limit.
	Causes []Cause `json:"causes,omitempty"`
	// Samples is how many were taken. Beyond about a thousand, Points keeps the
	// lowest and the highest of each stretch of the run.
	Samples int     `json:"samples"`
	Gaps    []Gap   `json:"gaps,omitempty"`
	Points  []Point `json:"points"`
}

// A Point is a sample.
type Point struct {
	Time      time.Duration // since the run began, without the time between restarts
	Iteration int           // how many had finished
	Value     float64
}

// A Gap is a stretch in which a probe failed or did not answer.
type Gap struct {
	From   time.Duration `json:"-"`
	To     time.Duration `json:"-"`
	Missed int           `json:"missed"` // samples
	Reason string        `json:"reason"`
}

// A Cause is one part of a metric that grew between the first half of a run and its end.
type Cause struct {
	// Name is an allocation site, a goroutine's stack, a path, a kind of descriptor or a process.
	Name   string  `json:"name"`
	Growth float64 `json:"growth"`
}

func byTime(a, b Point) int  { return cmp.Compare(a.Time, b.Time) }
func byValue(a, b Point) int { return cmp.Compare(a.Value, b.Value) }

// The bounds on a series in memory.
const (
	maxPoints = 1024
	maxGaps   = 64
)

// thin keeps, in place, the ends of points and the lowest and highest of each
// stretch. Stretches are powers of two long, so they nest as a run grows, and
// thinning again loses no floor or peak that an earlier thinning kept.
func thin(points []Point) []Point {
	last := points[len(points)-1]
	period, stride := time.Duration(1), 1
	for last.Time/period >= maxPoints/4 {
		period *= 2
	}
	for last.Iteration/stride >= maxPoints/8 {
		stride *= 2
	}
	kept := points[:1]
	for rest := points[1 : len(points)-1]; len(rest) > 0; {
		var low, high, n int
		for ; n < len(rest) && rest[n].Time/period == rest[0].Time/period && rest[n].Iteration/stride == rest[0].Iteration/stride; n++ {
			if rest[n].Value < rest[low].Value {
				low = n
			}
			if rest[n].Value >= rest[high].Value {
				high = n
			}
		}
		pair := []Point{rest[min(low, high)], rest[max(low, high)]}
		kept, rest = append(kept, pair[:min(2, n)]...), rest[n:]
	}
	return append(kept, last)
}

// joinClosest makes one gap of the two that have least between them.
func joinClosest(gaps []Gap) []Gap {
	at := 0
	for i := range len(gaps) - 1 {
		if gaps[i+1].From-gaps[i].To < gaps[at+1].From-gaps[at].To {
			at = i
		}
	}
	gaps[at].To = gaps[at+1].To
	gaps[at].Missed += gaps[at+1].Missed
	return slices.Delete(gaps, at+1, at+2)
}
