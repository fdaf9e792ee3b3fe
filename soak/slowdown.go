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
	cpuWait = Metric{Name: "cpu_wait", Unit: "%", About: "share of the time spent waiting for a CPU", Guard: true}
)

// excuseSlowdown withdraws a finding on iteration time that is no fault of the subject's.
func excuseSlowdown(f Finding, waits []Point) Finding {
	if f.Needed > 0 {
		// A few long iterations are a sound soak of everything else.
		return Finding{Reason: "is not judged: it " + f.Reason}
	}
	if f.Verdict != Growing {
		return f
	}
	// The trend is that of the quickest iterations, which are those of the machine's
	// calmest moments. So it is no fault if those went away, even at the same usual load.
	t := f.Trend
	margin := (t.To - t.From) / 4
	for _, percentile := range []float64{10, 50} {
		start := t.Start * running(waits, percentile, t.From-margin, t.From+margin)
		end := t.End * running(waits, percentile, t.To-margin, t.To)
		if (end-start)/end < (t.End-t.Start)/t.End/2 { // less than half of the slowdown is left
			return Finding{Trend: t, Reason: "is not judged: it rose with the wait for a CPU, as the machine grew busier"}
		}
	}
	return f
}

// running is the share of a stretch of time that was not spent waiting for a CPU, at a percentile of the waits.
func running(waits []Point, percentile float64, from, to time.Duration) float64 {
	var percents []float64
	for _, p := range waits {
		if p.Time >= from && p.Time <= to {
			percents = append(percents, p.Value)
		}
	}
	slices.Sort(percents)
	return 1 - stats.Percentile(percents, percentile)/100
}
