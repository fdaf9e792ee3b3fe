package soak

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

// ask starts a sample at each of the stations that is idle and due, or only idle, and returns those.
func (s *session) ask(stations []*station, all bool) []*station {
	now := s.pace()
	var asked []*station
	for _, st := range stations {
		if st.busy || !all && !st.guards && !now.due(st.cost(), st.asked) {
			continue
		}
		r := request{time: now.elapsed, iteration: now.iterations, sample: true}
		if st.samples++; st.samples >= st.nextExplain && now.grownByHalf(st.explained) {
			r.explain, st.explained, st.nextExplain = true, r, max(4, st.samples*3/2)
		}
		st.start(r)
		asked = append(asked, st)
	}
	return asked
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

// sampleAtRest takes a sample while the subject waits, except from probes that would keep it long.
func (s *session) sampleAtRest() {
	now := s.pace()
	slow := func(st *station) bool { return !now.worthWaiting(st.cost(), st.samples) }
	s.await(slices.DeleteFunc(slices.Clone(s.stations), slow))
	// The heap goes first: what other probes allocate during a collection would count as live.
	heap := 1 + slices.IndexFunc(s.stations, func(st *station) bool { return st.metrics[0].Name == heapName })
	s.await(slices.DeleteFunc(s.ask(s.stations[:heap], false), slow))
	s.await(slices.DeleteFunc(s.ask(s.stations[heap:], false), slow))
}

// sampleAll takes a sample from every probe that answers.
func (s *session) sampleAll() {
	s.await(s.stations)
	s.await(s.ask(s.stations, true))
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
