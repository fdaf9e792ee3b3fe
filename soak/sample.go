package soak

import (
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

// ask starts a sample, unless one is under way.
func (s *station) ask(now pace, atRest bool) {
	if s.busy {
		return
	}
	r := request{time: now.elapsed, iteration: now.iterations, sample: true, atRest: atRest}
	if s.samples++; s.samples >= s.nextExplain && now.grownByHalf(s.explained) {
		r.explain, s.explained, s.nextExplain = true, r, max(4, s.samples*3/2)
	}
	if atRest {
		s.rested = r
		s.rests++
	}
	s.start(r)
}

// due says whether a sample is wanted. Those at rest keep their own pace, and come first in the probe's budget.
func (s *station) due(now pace, atRest bool) bool {
	switch {
	case s.guards:
		return true
	case atRest:
		return now.due(s.cost(), s.rested)
	case s.rests > 0:
		return now.due(2*s.cost(), s.asked)
	}
	return now.due(s.cost(), s.asked)
}

func (s *station) start(r request) {
	s.busy, s.asked = true, r
	s.requests <- r
}

// allowance is how long a station may take before its silence is a gap.
func (s *station) allowance() time.Duration { return max(patience, 10*s.cost()) }

// await handles answers until none of the stations is busy within its allowance.
func (s *session) await(stations []*station) {
	for _, st := range stations {
		if !st.busy {
			continue
		}
		timer := time.NewTimer(st.asked.time + st.allowance() - s.pace().elapsed)
		for waiting := true; waiting && st.busy; {
			select {
			case a := <-s.answers:
				s.receive(a)
			case <-timer.C:
				waiting = false
			}
		}
		timer.Stop()
	}
}

// sampleDue starts the samples that are due, while the subject runs on.
func (s *session) sampleDue(stations []*station) {
	now := s.pace()
	for _, st := range stations {
		if st.due(now, false) {
			st.ask(now, false)
		}
	}
}

// sampleAtRest takes a sample while the subject waits, except from probes that would keep it long.
// These samples make the floor: were one in mid-iteration to take the place of one
// of them, the floor would rise as the machine grew busier.
func (s *session) sampleAtRest() {
	var awaited, slow []*station
	now := s.pace()
	for _, st := range s.stations {
		if !now.worthWaiting(st.cost(), st.rests) {
			slow = append(slow, st)
		} else if st.due(now, true) {
			awaited = append(awaited, st)
		}
	}
	s.await(awaited)
	for _, st := range awaited {
		st.ask(s.pace(), true)
		// The heap is first and alone: what other probes allocate during a collection would count as live.
		if st.metrics[0].Name == heapName {
			s.await([]*station{st})
		}
	}
	s.await(awaited)
	s.sampleDue(slow)
}

// sampleAll takes a sample from every probe that answers.
func (s *session) sampleAll() {
	s.await(s.stations)
	now := s.pace()
	for _, st := range s.stations {
		st.ask(now, false)
	}
	s.await(s.stations)
}

// explainAll takes the last breakdowns, which give the causes.
func (s *session) explainAll() {
	s.await(s.stations)
	now := s.pace()
	for _, st := range s.stations {
		if !st.busy {
			st.start(request{time: now.elapsed, iteration: now.iterations, explain: true})
		}
	}
	s.await(s.stations)
}

func (s *session) receive(a answer) {
	if a.unasked {
		now := s.pace()
		s.record(event{Time: seconds.Duration(now.elapsed), Iteration: now.iterations, Readings: a.readings})
		return
	}
	st := a.station
	st.busy = false
	if st.asked.sample {
		if st.samples > 2 && a.cost > st.allowance() {
			a.readings = append(st.gaps("the probe took "+formatDuration(a.cost), st.asked.time+a.cost), a.readings...)
		}
		st.costs = [2]time.Duration{a.cost, st.costs[0]}
	}
	s.record(event{Time: seconds.Duration(st.asked.time), Iteration: st.asked.iteration, Readings: a.readings})
}

// record adds e to the history and the journal, and ends the run if it breaks a limit.
func (s *session) record(e event) {
	s.history.apply(e)
	if s.journal != nil {
		s.journalFailed(s.journal.append(s.history, e))
	}
	for _, r := range e.Readings {
		t := &s.history.Tracks[r.Track]
		switch n := len(t.Points); {
		case r.Gap != "" && t.Gaps != nil && t.Gaps[len(t.Gaps)-1].Missed == 1:
			s.opts.Logger.Warn("soak probe failed", "metric", t.Name, "reason", r.Gap)
		case r.Value == nil:
		case r.RanOut || t.breach(t.Points[n-1]) != "":
			s.end(ending{}) // the series' finding says why
		}
	}
}

// closeStations ends the stations' goroutines. It abandons only a probe that ignores its context.
func (s *session) closeStations() {
	now := s.pace()
	for _, st := range s.stations {
		if st.busy && st.asked.sample {
			s.record(event{Time: seconds.Duration(st.asked.time), Readings: st.gaps("the probe did not answer", now.elapsed)})
		}
		close(st.requests)
	}
	s.stopProbes()
	deadline := time.Now().Add(time.Second)
	for _, st := range s.stations {
		select {
		case <-st.done:
		case <-time.After(time.Until(deadline)):
		}
	}
}
