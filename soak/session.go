package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/seconds"
)

// patience is how long a session waits for a probe's answer, or for a subject that was told to stop.
const patience = 5 * time.Second

// A session samples a subject from start to end. All of it belongs to the goroutine
// that called Run or Watch; probes and the subject reach it through channels.
type session struct {
	opts     Options
	history  *history
	tracks   map[string]int // of the metrics that are measured, by name
	journal  *journal       // nil if there is none, or it broke
	stations []*station
	answers  chan answer
	cgroup   *cgroup.Group // nil with OnlyProbes
	jitter   *rand.Rand
	laps

	began      time.Time
	offset     time.Duration // what earlier processes had done
	stopProbes func()

	ending    *ending // set once the run must end
	broken    error   // of the journal or a callback
	announced bool
}

// laps is the part of a session that the subject's goroutine and the sentries share.
type laps struct {
	finished  atomic.Int64
	wantPause atomic.Bool // for a sample, before the next iteration
}

func (l *laps) iterations() int { return int(l.finished.Load()) }

// An ending says why a run ends.
type ending struct {
	failure Failure // zero if there is none, or a series shows it
	// err is set if the run was not carried out. It can then go on from its journal.
	err error
}

// newSession prepares to sample probes, and extra metrics that the caller records itself.
func newSession(ctx context.Context, opts Options, group *cgroup.Group, probes []Probe, extra ...Metric) (*session, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("subject", opts.Name)
	s := &session{opts: opts, jitter: rand.New(rand.NewPCG(1, 2)), answers: make(chan answer, 2*len(probes))}
	var err error
	if s.history, err = openHistory(opts); err != nil {
		return nil, err
	}
	if err := s.addStations(probes, extra); err != nil {
		return nil, err
	}
	if kills, err := group.OOMKills(); err == nil && !opts.OnlyProbes {
		s.cgroup, s.history.Cgroup, s.history.OOMKills = group, group.Name(), kills
	}
	if opts.JournalDir != "" {
		s.journal = &journal{path: journalPath(opts.JournalDir, opts.Name)}
		if err := s.journal.rewrite(s.history); err != nil {
			return nil, fmt.Errorf("writing the journal in Options.JournalDir: %w", err)
		}
	}
	s.finished.Store(int64(s.history.Subject.Iterations))
	// Probes outlive ctx, to find the causes in a run that is interrupted.
	ctx, s.stopProbes = context.WithCancel(context.WithoutCancel(ctx))
	for _, st := range s.stations {
		go st.serve(ctx, cmp.Or(opts.ProbeTimeout, time.Minute), s.answers)
	}
	s.began, s.offset = time.Now(), s.history.Subject.Elapsed
	opts.Logger.Info("soak begins", "restarts", len(s.history.Subject.Restarts), "iteration", s.iterations())
	return s, nil
}

func (s *session) addStations(probes []Probe, extra []Metric) (err error) {
	defer panics.Recover(&err)
	var all []Metric
	for _, p := range probes {
		st := &station{probe: p, metrics: p.Metrics(), requests: make(chan request, 1), done: make(chan struct{})}
		s.stations, all = append(s.stations, st), append(all, st.metrics...)
	}
	kept, err := s.opts.configure(append(all, extra...))
	if err != nil {
		return err
	}
	s.tracks = map[string]int{}
	for _, m := range kept {
		s.tracks[m.Name] = s.history.trackOf(m)
	}
	for _, st := range s.stations {
		st.lookouts = make([]lookout, len(st.metrics))
		for _, m := range st.metrics {
			track, ok := s.tracks[m.Name]
			if !ok {
				track = -1
			}
			st.tracks = append(st.tracks, track)
			if ok && s.history.Tracks[track].Reserve != 0 {
				st.guards = true
				if _, builtin := st.probe.(roomProbe); builtin {
					st.sentry = &sentry{track: track, reserve: s.history.Tracks[track].Reserve, laps: &s.laps, began: time.Now()}
				}
			}
		}
	}
	s.stations = slices.DeleteFunc(s.stations, func(st *station) bool { return slices.Max(append([]int{-1}, st.tracks...)) < 0 })
	return nil
}

func (s *session) pace() pace {
	return pace{opts: s.opts, elapsed: s.offset + time.Since(s.began), iterations: s.iterations()}
}

// nextTick varies the interval, so that sampling keeps no rhythm with the subject.
func (s *session) nextTick() time.Duration {
	return seconds.ToDuration(s.pace().interval().Seconds() * (0.8 + 0.4*s.jitter.Float64()))
}

// end records why the run ends, unless it has a reason already.
func (s *session) end(e ending) {
	if s.ending == nil {
		s.ending = &e
	}
}

// endWith ends the run with a failure.
func (s *session) endWith(verdict Verdict, format string, args ...any) {
	s.end(ending{failure: Failure{Verdict: verdict, Reason: fmt.Sprintf(format, args...)}})
}

// cancelled ends the run because ctx did, which is how a run with no other end is meant to.
func (s *session) cancelled(ctx context.Context) {
	if s.opts.Iterations == 0 && s.opts.Duration == 0 {
		s.end(ending{})
	} else {
		s.end(ending{err: fmt.Errorf("interrupted: %w", context.Cause(ctx))})
	}
}

// tick does what is due at each interval, apart from sampling.
func (s *session) tick() {
	s.checkOOM()
	if s.opts.Progress == nil {
		return
	}
	now := s.pace()
	p := Progress{Elapsed: now.elapsed, Done: now.iterations, Total: cmp.Or(s.opts.Iterations, -1), Latest: map[string]float64{}}
	for _, t := range s.history.Tracks {
		if p.Samples = max(p.Samples, t.Samples); len(t.Points) > 0 {
			p.Latest[t.Name] = t.Points[len(t.Points)-1].Value
		}
	}
	if err := panics.Call(func() error { s.opts.Progress(p); return nil }); err != nil {
		s.end(ending{err: fmt.Errorf("calling Options.Progress: %w", err)})
	}
}

func (s *session) checkOOM() {
	if s.cgroup == nil {
		return
	}
	if kills, err := s.cgroup.OOMKills(); err == nil && kills > s.history.OOMKills {
		s.endWith(OverLimit, "a process in the subject's cgroup was %s after %s", killedForMemory, formatDuration(s.pace().elapsed))
	}
}

// announce calls Options.OnFailure, the first time that the run has failed.
func (s *session) announce() {
	if s.announced || s.opts.OnFailure == nil || s.ending.err != nil {
		return
	}
	report := s.history.report()
	if s.ending.failure.Verdict != "" {
		report.Subjects[0].Failures = append(report.Subjects[0].Failures, s.ending.failure)
	}
	if failure := report.Err(); failure != nil {
		s.announced = true
		if err := panics.Call(func() error { s.opts.OnFailure(failure); return nil }); err != nil {
			s.broken = errors.Join(s.broken, fmt.Errorf("soak: calling Options.OnFailure: %w", err))
		}
	}
}

// close stops the probes, seals the journal, and gives the verdict.
func (s *session) close() (Report, error) {
	s.closeStations()
	h, e := s.history, s.ending
	s.announce()
	switch {
	case e.err != nil:
		h.Ending = fmt.Sprintf("%.500s", e.err)
	case e.failure.Verdict != "":
		h.Subject.Failures = append(h.Subject.Failures, e.failure)
	}
	h.Finished = e.err == nil
	if s.journal != nil {
		s.journalFailed(errors.Join(s.journal.rewrite(h), s.journal.close()))
	}
	if e.err != nil {
		h.fail(Inconclusive, h.Ending)
	}
	report := h.report()
	s.opts.Logger.Info("soak ends", "verdict", report.Verdict(), "elapsed", h.Subject.Elapsed, "iterations", h.Subject.Iterations)
	if e.err != nil {
		return report, errors.Join(fmt.Errorf("soak: %w", e.err), s.broken)
	}
	if s.broken != nil {
		return report, errors.Join(report.Err(), s.broken)
	}
	return report, report.Err()
}

// journalFailed lets a run go on without its journal: the samples are still in memory.
func (s *session) journalFailed(err error) {
	if err != nil {
		s.opts.Logger.Error("soak goes on without its journal", "error", err)
		s.broken = errors.Join(s.broken, fmt.Errorf("soak: writing the journal: %w", err), s.journal.close())
		s.journal = nil
	}
}
