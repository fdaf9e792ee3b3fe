package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/internal/seconds"
)

// A station runs one probe on a goroutine of its own, so that a probe which hangs holds up nothing else.
type station struct {
	probe    Probe
	metrics  []Metric
	tracks   []int // for each metric; -1 if it is skipped
	guards   bool  // a metric has a reserve, so the probe never rests
	requests chan request
	done     chan struct{}

	// Only the station's goroutine uses these.
	lookouts []lookout
	worked   bool
	sentry   *sentry // nil but for the built-in guards, until it has raised its alarm

	// Only the session's goroutine uses these.
	busy        bool
	asked       request
	explained   request // the last that asked for breakdowns
	rested      request // the last that the subject waited for
	samples     int
	rests       int // samples that the subject waited for
	nextExplain int
	costs       [2]time.Duration // of the last two samples
}

// A request asks a station for a sample, for breakdowns, or for both.
type request struct {
	time            time.Duration
	iteration       int
	sample, explain bool
	atRest          bool // the subject waits for the answer
}

// atRestKey is the context's key for a request's atRest.
type atRestKey struct{}

type answer struct {
	station  *station
	readings []reading
	cost     time.Duration // of the sample alone
	unasked  bool          // an alarm of the sentry's
}

// cost is what a sample takes. One slow sample says more about the machine than about the probe.
func (s *station) cost() time.Duration { return min(s.costs[0], s.costs[1]) }

func (s *station) serve(ctx context.Context, timeout time.Duration, answers chan<- answer) {
	defer close(s.done)
	var look <-chan time.Time
	for {
		r, asked := request{sample: true}, false
		select {
		case r, asked = <-s.requests:
			if !asked {
				return
			}
		case <-look:
		}
		a := s.answer(ctx, timeout, r)
		a.unasked = !asked
		var alarm bool
		if s.sentry != nil && r.sample {
			look, alarm = s.patrol(a.readings)
		}
		if asked || alarm {
			answers <- a
		}
	}
}

// patrol shows the sentry a sample, and returns when it wants the next, if it does.
func (s *station) patrol(readings []reading) (next <-chan time.Time, alarm bool) {
	i := slices.IndexFunc(readings, func(r reading) bool { return r.Track == s.sentry.track && r.Value != nil })
	switch {
	case i < 0:
		return nil, false
	case s.sentry.see(*readings[i].Value):
		readings[i].RanOut, s.sentry = true, nil
		return nil, true
	}
	return time.After(s.sentry.rest()), false
}

func (s *station) answer(ctx context.Context, timeout time.Duration, r request) answer {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, atRestKey{}, r.atRest), timeout)
	defer cancel()
	a := answer{station: s}
	if r.sample {
		began := time.Now()
		a.readings = s.sample(ctx)
		a.cost = time.Since(began)
	}
	if r.explain {
		a.readings = append(a.readings, s.explain(ctx)...)
	}
	return a
}

func (s *station) sample(ctx context.Context) []reading {
	var values []float64
	err := panics.Call(func() (err error) {
		if values, err = s.probe.Sample(ctx); err == nil && len(values) != len(s.metrics) {
			return fmt.Errorf("the probe gave %d values for %d metrics", len(values), len(s.metrics))
		}
		return err
	})
	switch {
	case errors.Is(err, proctree.ErrGone), errors.Is(err, errors.ErrUnsupported) && !s.worked:
		return nil
	case err != nil:
		return s.gaps(fmt.Sprintf("%.500s", err), 0)
	}
	s.worked = true
	var readings []reading
	for i, value := range values {
		switch {
		case s.tracks[i] < 0:
		case finite(value):
			readings = append(readings, reading{Track: s.tracks[i], Value: &value})
		default:
			readings = append(readings, reading{Track: s.tracks[i], Gap: fmt.Sprint("the probe gave ", value)})
		}
	}
	return readings
}

// gaps returns a gap for each of the station's tracks.
func (s *station) gaps(reason string, until time.Duration) []reading {
	if reason == "" {
		reason = "the probe failed"
	}
	var readings []reading
	for _, track := range s.tracks {
		if track >= 0 {
			readings = append(readings, reading{Track: track, Gap: reason, Until: seconds.Duration(until)})
		}
	}
	return readings
}

// explain returns the causes so far. A breakdown that fails costs only its causes.
func (s *station) explain(ctx context.Context) []reading {
	explainer, ok := s.probe.(Explainer)
	if !ok || !s.worked {
		return nil
	}
	var readings []reading
	for i, m := range s.metrics {
		if s.tracks[i] < 0 {
			continue
		}
		var parts map[string]float64
		err := panics.Call(func() (err error) {
			parts, err = explainer.Breakdown(ctx, m.Name)
			return err
		})
		if err != nil {
			continue
		}
		if causes := s.lookouts[i].compare(parts); len(causes) > 0 {
			readings = append(readings, reading{Track: s.tracks[i], Causes: causes})
		}
	}
	return readings
}
