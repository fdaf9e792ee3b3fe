package soak

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

// A history is all that is known of a run, in bounded memory. A live run and a
// reader of its journal build the same history by applying the same events.
type history struct {
	Subject Subject `json:"subject"` // without series
	Tracks  []track `json:"tracks"`
	// Ending says how the process last stopped; "" if it has not, or was killed.
	Ending   string `json:"ending,omitempty"`
	Finished bool   `json:"finished,omitempty"`
	// Cgroup had seen OOMKills kills when the process began.
	Cgroup   string `json:"cgroup,omitempty"`
	OOMKills int64  `json:"oom_kills,omitempty"`
}

// A track is a series that is still being sampled.
type track struct {
	Series
	InGap bool `json:"in_gap,omitempty"`
	// RanOut is the sample at which a sentry stopped the run.
	RanOut *Point `json:"ran_out,omitempty"`
	// Inherited says that Causes are from before a restart.
	Inherited bool `json:"inherited,omitempty"`
}

// An event is what one call of a probe gave, or just news of progress.
type event struct {
	Time      seconds.Duration `json:"t"`
	Iteration int              `json:"i,omitempty"`
	Readings  []reading        `json:"r,omitempty"`
}

// A reading is a value, a gap or the causes of one track.
type reading struct {
	Track  int              `json:"s"`
	Value  *float64         `json:"v,omitempty"`
	RanOut bool             `json:"ran_out,omitempty"`
	Gap    string           `json:"gap,omitempty"`
	Until  seconds.Duration `json:"until,omitempty"` // of a gap that is known to last
	Causes []Cause          `json:"causes,omitempty"`
}

// trackOf returns the index of m's track, which it adds if need be. A track takes
// and touches all its memory at once, so that it never looks like growth.
func (h *history) trackOf(m Metric) int {
	i := slices.IndexFunc(h.Tracks, func(t track) bool { return t.Name == m.Name })
	if i < 0 {
		i, h.Tracks = len(h.Tracks), append(h.Tracks, track{})
	}
	t := &h.Tracks[i]
	t.Metric, t.Points = m, append(slices.Repeat([]Point{{Time: 1}}, maxPoints)[:0], t.Points...)
	return i
}

func (h *history) apply(e event) {
	now := time.Duration(e.Time)
	h.Subject.Elapsed, h.Subject.Iterations = max(h.Subject.Elapsed, now), max(h.Subject.Iterations, e.Iteration)
	for _, r := range e.Readings {
		switch t := &h.Tracks[r.Track]; {
		case r.Value != nil:
			t.add(Point{Time: now, Iteration: e.Iteration, Value: *r.Value})
			if r.RanOut {
				t.RanOut = new(t.Points[len(t.Points)-1])
			}
		case r.Gap != "":
			t.miss(now, max(now, time.Duration(r.Until)), r.Gap)
		case len(r.Causes) > 0 && (!t.Inherited || len(t.Causes) == 0 || r.Causes[0].Growth >= t.Causes[0].Growth):
			t.Causes, t.Inherited = r.Causes, false
		}
	}
}

func (t *track) add(p Point) {
	if t.InGap {
		gap := &t.Gaps[len(t.Gaps)-1]
		gap.To, t.InGap = max(gap.To, p.Time), false
	}
	if len(t.Points) >= maxPoints {
		t.Points = thin(t.Points)
	}
	t.Points = append(t.Points, p)
	t.Samples++
}

func (t *track) miss(from, to time.Duration, reason string) {
	if !t.InGap {
		if len(t.Gaps) >= maxGaps {
			t.Gaps = joinClosest(t.Gaps)
		}
		t.Gaps, t.InGap = append(t.Gaps, Gap{From: from}), true
	}
	gap := &t.Gaps[len(t.Gaps)-1]
	gap.To, gap.Reason = max(gap.To, to), reason
	gap.Missed++
}

// points returns those of the named series, if there is one.
func (h *history) points(name string) []Point {
	for _, t := range h.Tracks {
		if t.Name == name {
			return t.Points
		}
	}
	return nil
}

// report judges the history. The report shares no memory that h goes on to change.
func (h *history) report() Report {
	subject := h.Subject
	subject.Failures = slices.Clone(subject.Failures)
	for _, t := range h.Tracks {
		if len(t.Points) > 0 || len(t.Gaps) > 0 {
			subject.Series = append(subject.Series, h.judge(t))
		} else if t.Name != iterationTime.Name && t.Name != cpuTime.Name && (t.Name != cpuWait.Name || subject.Iterations > 1) {
			subject.Unavailable = append(subject.Unavailable, t.Name)
		}
	}
	return Report{Subjects: []Subject{subject}}
}

func (h *history) judge(t track) Series {
	s := t.Series
	s.Points, s.Gaps = slices.Clone(s.Points), slices.Clone(s.Gaps)
	if s.Samples > len(s.Points) {
		s.Points = thin(s.Points) // the end is no denser than the rest
	}
	if t.InGap {
		s.Gaps[len(s.Gaps)-1].To = max(s.Gaps[len(s.Gaps)-1].To, h.Subject.Elapsed)
	}
	f := Judge(s, h.Subject.Restarts...)
	if s.Name == iterationTime.Name {
		f = excuseSlowdown(f, h.points(cpuTime.Name), h.points(cpuWait.Name), h.Subject.Restarts)
	}
	if p := t.RanOut; p != nil && f.Verdict != OverLimit {
		f = Finding{Verdict: OverLimit, Reason: fmt.Sprintf("was about to run out after %s, with %s left", formatDuration(p.Time), s.Unit.Format(p.Value))}
	}
	if f.Verdict == OverLimit && len(s.Causes) == 0 {
		s.Causes = h.usersOf(s.Name)
	}
	if room := h.points(s.DrawsOn); len(room) > 0 && f.Trend != nil && f.Verdict.Compare(Growing) >= 0 {
		left := f.Trend.timeToGrow(room[len(room)-1].Value)
		f.TimeLeft = min(cmp.Or(f.TimeLeft, left), cmp.Or(left, f.TimeLeft))
	}
	if s.Finding = f; f.Verdict.Compare(Growing) < 0 {
		s.Causes = nil
	}
	return s
}

// usersOf returns the causes of whatever has drawn on the named series, however
// lately. Of two that explain about as much, the first is the finer: the heap's sites before the processes.
func (h *history) usersOf(name string) (causes []Cause) {
	for _, t := range h.Tracks {
		if t.DrawsOn == name && len(t.Causes) > 0 && t.Causes[0].Growth > t.MinGrowth &&
			(causes == nil || t.Causes[0].Growth > 4*causes[0].Growth) {
			causes = t.Causes
		}
	}
	return causes
}
