package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/internal/stats"
)

// Outcome says whether and how a job has ended.
type Outcome string

// The outcomes. Submitting an abandoned or cancelled job again makes it unfinished once more.
const (
	Unfinished Outcome = "unfinished"
	Complete   Outcome = "complete"
	Abandoned  Outcome = "abandoned" // see [ErrFailed]
	Cancelled  Outcome = "cancelled"
)

// Progress is how far a job or a group has come, over all its drivers.
type Progress struct {
	Outcome Outcome `json:"outcome"`
	// Total counts the inputs or members. Done have a result, and Failed were given up under [Drop] or [Keep].
	Total  int `json:"total"`
	Done   int `json:"done"`
	Failed int `json:"failed"`
	// Pending and Running count processes, as a driver last saw them.
	Pending int `json:"pending"`
	Running int `json:"running"`
	// Waiting is the engine's reason why one of the pending processes has not started, if it gives any.
	Waiting string `json:"waiting,omitempty"`
	// Attempts counts the times that a worker, or the group as a whole, began to work.
	Attempts int `json:"attempts"`
	// Failures, OutOfMemory and Preemptions count what was charged to each budget of [Retry].
	Failures    int `json:"failures"`
	OutOfMemory int `json:"out_of_memory"`
	Preemptions int `json:"preemptions"`
}

// String returns a line such as "120 of 500 done, 4 running, 2 preempted".
func (p Progress) String() string {
	text := fmt.Appendf(nil, "%d of %d done", p.Done, p.Total)
	for _, part := range []struct {
		n    int
		what string
	}{
		{p.Failed, "given up"},
		{p.Running, "running"},
		{p.Pending, "pending"},
		{p.Failures, "failed"},
		{p.OutOfMemory, "out of memory"},
		{p.Preemptions, "preempted"},
	} {
		if part.n > 0 {
			text = fmt.Appendf(text, ", %d %s", part.n, part.what)
		}
	}
	if p.Waiting != "" {
		text = fmt.Appendf(text, " (waiting: %s)", p.Waiting)
	}
	return string(text)
}

// Timings says how long after they were submitted processes were placed, started and finished.
type Timings struct {
	Placed   Percentiles `json:"placed_seconds"`
	Started  Percentiles `json:"started_seconds"`
	Finished Percentiles `json:"finished_seconds"`
}

// TimingsOf returns the timings of processes, such as [Handle.Processes] of one job or of many. Each figure covers
// the processes that got that far.
func TimingsOf(processes []Status) Timings {
	until := func(event func(Status) time.Time) Percentiles {
		var waits []time.Duration
		for _, s := range processes {
			if at := event(s); !at.IsZero() && !s.Submitted.IsZero() {
				waits = append(waits, max(at.Sub(s.Submitted), 0))
			}
		}
		return PercentilesOf(waits)
	}
	return Timings{
		Placed:   until(func(s Status) time.Time { return s.Placed }),
		Started:  until(func(s Status) time.Time { return s.Started }),
		Finished: until(func(s Status) time.Time { return s.Finished }),
	}
}

// Percentiles sums up Count durations. In JSON they are seconds.
type Percentiles struct {
	Count              int
	P50, P90, P99, Max time.Duration
}

// PercentilesOf returns the percentiles of durations, by the nearest rank.
func PercentilesOf(durations []time.Duration) Percentiles {
	sorted := slices.Sorted(slices.Values(durations))
	at := func(p float64) time.Duration { return stats.Percentile(sorted, p) }
	return Percentiles{Count: len(sorted), P50: at(50), P90: at(90), P99: at(99), Max: at(100)}
}

// MarshalJSON returns an object with the keys count, p50, p90, p99 and max.
func (p Percentiles) MarshalJSON() ([]byte, error) { return json.Marshal(p.fields()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Percentiles) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, p.fields()) }

func (p *Percentiles) fields() any {
	type d = seconds.Duration
	return &struct {
		Count *int `json:"count"`
		P50   *d   `json:"p50"`
		P90   *d   `json:"p90"`
		P99   *d   `json:"p99"`
		Max   *d   `json:"max"`
	}{&p.Count, (*d)(&p.P50), (*d)(&p.P90), (*d)(&p.P99), (*d)(&p.Max)}
}
