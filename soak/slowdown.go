package soak

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/stats"
)

// Run records these itself, between iterations.
var (
	iterationTime = Metric{
		Name: "iteration_time", Unit: Seconds, About: "time that an iteration takes",
		Limits: Limits{MinGrowth: 200e-6, MinShare: 0.25},
	}
	cpuTime = Metric{Name: "cpu_time", Unit: Seconds, About: "CPU time that an iteration takes", Guard: true}
	cpuWait = Metric{Name: "cpu_wait", Unit: "%", About: "share of the time spent waiting for a CPU", Guard: true}
)

// excuseSlowdown withdraws a finding on iteration time that may be no fault of the subject's.
//
// Where the wait for a CPU is long enough to hold half of the slowdown, the clock
// proves nothing, and the wait is known too roughly to be taken off. The slowdown
// then counts only if the work grew with it, and the wait did not.
func excuseSlowdown(f Finding, work, waits []Point, restarts []Restart) Finding {
	if f.Needed > 0 {
		// A few long iterations are a sound soak of everything else.
		return Finding{Reason: "is not judged: it " + f.Reason}
	}
	if f.Verdict != Growing {
		return f
	}
	t := f.Trend
	half, margin := t.share()/2, (t.To-t.From)/4
	before, after := usualWait(waits, t.From-margin, t.From+margin), usualWait(waits, t.To-margin, t.To)
	if after < half {
		return f
	}
	used := Judge(Series{Metric: Metric{Limits: iterationTime.Limits}, Points: work}, restarts...)
	if used.Verdict == Growing && used.Trend.share() > half && (after-before)/(1-before) < half {
		return f
	}
	return Finding{Trend: t, Reason: "is not judged: it rose, but the wait for a CPU could account for that"}
}

// share is the part of t's final level that it has gained.
func (t *Trend) share() float64 { return (t.End - t.Start) / t.End }

// usualWait is the median share of a stretch of time that was spent waiting for a CPU.
func usualWait(waits []Point, from, to time.Duration) float64 {
	var shares []float64
	for _, p := range waits {
		if p.Time >= from && p.Time <= to {
			shares = append(shares, p.Value/100)
		}
	}
	slices.Sort(shares)
	return stats.Percentile(shares, 50)
}
