package soak_test

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

func steady() *soaktest.Script { return script("steady", soaktest.Level(mib)) }

func TestARunEndsAtWhicheverComesFirst(t *testing.T) {
	for duration, want := range map[time.Duration]int{0: 50, day: 50, 30*time.Minute + time.Second: 31} {
		synctest.Test(t, func(t *testing.T) {
			opts := scripted(50, steady())
			opts.Duration = duration
			var calls int
			var last soak.Progress
			opts.Progress = func(p soak.Progress) { last = p }
			opts.OnFailure = func(err error) { t.Error(err) }
			report, err := soak.Run(t.Context(), func(ctx context.Context, i int) error {
				if calls++; i != calls-1 {
					t.Errorf("call %d is iteration %d", calls, i)
				}
				return aMinute(ctx, i)
			}, opts)
			check(t, err)
			if s := report.Subjects[0]; calls != want || s.Iterations != want || s.Elapsed != time.Duration(want)*time.Minute {
				t.Errorf("%d calls, want %d: %s", calls, want, report)
			}
			if last.Done < want-1 || last.Total != cmp.Or(opts.Iterations, -1) || last.Samples < want || last.Latest["steady"] != mib {
				t.Errorf("last progress: %+v", last)
			}
		})
	}
}

func TestDefaultsGiveAtLeast200Samples(t *testing.T) {
	for _, c := range []struct {
		opts soak.Options
		step time.Duration
	}{
		{soak.Options{Iterations: 50}, 100 * time.Millisecond},
		{soak.Options{Iterations: 1}, 10 * time.Second},
		{soak.Options{Iterations: 2000}, 0},
		{soak.Options{Duration: 5 * time.Second}, time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.opts.OnlyProbes, c.opts.Probes = true, []soak.Probe{steady()}
			report, err := soak.Run(t.Context(), func(ctx context.Context, _ int) error { return sleep(ctx, c.step) }, c.opts)
			check(t, err)
			if n := wantSeries(t, report, "steady", soak.Stable).Samples; n < 200 || n > 2000 {
				t.Errorf("%d samples of %d iterations of %s", n, report.Subjects[0].Iterations, c.step)
			}
		})
	}
}

func TestAGaugeThatMovesOnceAnEpochIsEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cached atomic.Int64
		gauge := soak.Gauge(soak.Metric{Name: "cached"}, func() float64 { return float64(cached.Load()) })
		opts := scripted(50, gauge)
		var told []error
		opts.OnFailure = func(err error) { told = append(told, err) }
		report, err := soak.Run(t.Context(), func(context.Context, int) error { cached.Add(7); return nil }, opts)
		rate := wantSeries(t, report, "cached", soak.Growing).Finding.Trend.PerIteration
		if !errors.Is(err, soak.ErrFailed) || !near(rate.Value, 7) || len(told) != 1 || told[0].Error() != err.Error() {
			t.Errorf("rate %v, error %v, OnFailure %v", rate, err, told)
		}
	})
}

func TestASlowdownIsGrowth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report, _ := soak.Run(t.Context(), func(ctx context.Context, i int) error {
			return sleep(ctx, time.Minute+time.Duration(i)*3*time.Second)
		}, scripted(50, steady()))
		if rate := wantSeries(t, report, "iteration_time", soak.Growing).Finding.Trend.PerIteration; !near(rate.Value, 3) {
			t.Errorf("%v seconds an iteration", rate)
		}
	})
}

func TestAStepThatFailsEndsTheRunWithItsOwnError(t *testing.T) {
	broken := errors.New("broken")
	for want, fail := range map[string]func() error{
		"iteration 30: broken":        func() error { return broken },
		"iteration 30: panic: broken": func() error { panic(broken) },
		"runtime.Goexit":              func() error { runtime.Goexit(); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			report, err := soak.Run(t.Context(), func(ctx context.Context, i int) error {
				if i == 30 {
					return fail()
				}
				return aMinute(ctx, i)
			}, scripted(50, steady()))
			wantText(t, err, want)
			wantSeries(t, report, "steady", soak.Stable)
			if errors.Is(err, soak.ErrFailed) || errors.Is(err, broken) == (want == "runtime.Goexit") || report.Verdict() != soak.Inconclusive {
				t.Errorf("%v, with the verdict %s", err, report.Verdict())
			}
		})
	}
}

func TestCancellingIsTheEndOnlyOfARunThatHasNoOther(t *testing.T) {
	for iterations, want := range map[int]error{0: nil, 100: os.ErrDeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour+time.Second, os.ErrDeadlineExceeded)
			defer cancel()
			report, err := soak.Run(ctx, aMinute, scripted(iterations, steady()))
			if !errors.Is(err, want) || report.Verdict().Failed() != (want != nil) || report.Subjects[0].Iterations != 60 {
				t.Errorf("%v: %s", err, report)
			}
		})
	}
}

func waitForALockThatNeverComes(ctx context.Context) { <-ctx.Done() }

func TestAHangEndsTheRunWithAGoroutineDump(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{0: 20 * time.Minute, 3 * time.Minute: 3 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			opts := scripted(50, steady())
			opts.IterationTimeout = timeout
			var stuck atomic.Bool
			var toldInTime bool
			opts.OnFailure = func(error) { toldInTime = stuck.Load() }
			report, err := soak.Run(t.Context(), func(ctx context.Context, i int) error {
				if i == 30 {
					stuck.Store(true)
					waitForALockThatNeverComes(ctx)
					stuck.Store(false)
				}
				return aMinute(ctx, i)
			}, opts)
			wantText(t, err, "iteration 30 hangs")
			wantText(t, report, "waitForALockThatNeverComes")
			if waited := report.Subjects[0].Elapsed - 30*time.Minute; !errors.Is(err, soak.ErrFailed) || !toldInTime || (waited-want).Abs() > time.Minute {
				t.Errorf("waited %s, want %s; OnFailure during the hang: %v", waited, want, toldInTime)
			}
		})
	}
}

func TestALimitEndsTheRunAtOnce(t *testing.T) {
	report, err := soaktest.Simulate(t, soak.Options{
		Probes: []soak.Probe{script("queue:in", soaktest.Level(10*mib), soaktest.Leak(10*mib))},
		Limits: map[string]soak.Limits{"queue": {Max: 60 * mib}},
	})
	wantCause(t, wantSeries(t, report, "queue:in", soak.OverLimit), "part 1")
	if !errors.Is(err, soak.ErrFailed) || !near(report.Subjects[0].Elapsed.Hours(), 5) {
		t.Errorf("%v: %s", err, report)
	}
}

func TestWhatALeakDrawsOnGivesItsTimeLeftAndNamesIt(t *testing.T) {
	for room, verdict := range map[float64]soak.Verdict{100: "", 20: soak.OverLimit} {
		leak, left := script("spill", soaktest.Level(mib), soaktest.Leak(mib)), script("left", soaktest.Level(room*mib), soaktest.Leak(-mib))
		leak.Metric.DrawsOn, left.Metric.Guard, left.Metric.Reserve = "left", true, 5*mib
		report, _ := soaktest.Simulate(t, soak.Options{Probes: []soak.Probe{leak, left}})
		guard := wantSeries(t, report, "left", verdict)
		if got, want := wantSeries(t, report, "spill", soak.Growing).Finding.TimeLeft, max(5, room-24); !near(got.Hours(), want) {
			t.Errorf("%s left, want %v hours", got, want)
		}
		if verdict.Failed() {
			wantCause(t, guard, "part 1")
		}
	}
}

func TestTheCauseIsWhatGrewAfterTheWarmUp(t *testing.T) {
	report, _ := soaktest.Simulate(t, soak.Options{Probes: []soak.Probe{
		script("heap", soaktest.Level(900*mib), soaktest.Fill(500*mib, 3*time.Hour), soaktest.Leak(10*mib)),
	}})
	s := wantSeries(t, report, "heap", soak.Growing)
	wantCause(t, s, "part 2")
	if warmUp := s.Finding.Trend.WarmUp; len(s.Causes) != 1 || warmUp < 2*time.Hour || warmUp > 4*time.Hour {
		t.Errorf("causes %v, warm-up %s", s.Causes, warmUp)
	}
}

func TestBadOptionsAreRefusedBeforeTheFirstIteration(t *testing.T) {
	for want, opts := range map[string]soak.Options{
		"would never end":                {},
		"Options.Iterations is negative": {Iterations: -1},
		"Options.Every is negative":      {Iterations: 1, Every: -1},
		"Options.Probes[1] is nil":       {Iterations: 1, Probes: []soak.Probe{steady(), nil}},
		"Options.Dirs[0] is empty":       {Iterations: 1, Dirs: []string{""}},
		"Options.Probes needs a name":    {Iterations: 1, Probes: []soak.Probe{steady(), steady()}},
		`"haep" in Options.Skip`:         {Iterations: 1, Skip: []string{"haep"}},
		`"rs" in Options.Limits`:         {Iterations: 1, Limits: map[string]soak.Limits{"rs": {Max: 1}}},
		"rss in Options.Limits":          {Iterations: 1, Limits: map[string]soak.Limits{"rss": {Max: math.Inf(1)}}},
		"Options.JournalDir":             {Iterations: 1, JournalDir: "/dev/null/journal"},
	} {
		_, err := soak.Run(context.Background(), func(context.Context, int) error { return errors.New("it ran") }, opts)
		wantText(t, err, "soak: ", want)
	}
}

func TestAWeekTakesBoundedMemoryAndKeepsItsLeakAndItsPeak(t *testing.T) {
	every := 10 * time.Second
	if testing.Short() {
		every = time.Minute
	}
	// The real heap is one of the series: the sampler is the only thing that could make it grow.
	var reads int
	var live float64
	var journalBytes int64
	dir := t.TempDir()
	sampler := soak.Gauge(soak.Metric{Name: "sampler", Unit: soak.Bytes, Limits: soak.Limits{MinGrowth: 64 << 10}}, func() float64 {
		if reads++; reads%int(7*day/every/100) == 1 {
			var m runtime.MemStats
			runtime.GC()
			runtime.GC() // empties the pools
			runtime.ReadMemStats(&m)
			live = float64(m.HeapAlloc)
			journalBytes = max(journalBytes, must(os.Stat(filepath.Join(dir, "week.soak"))).Size())
		}
		return live
	})
	leak := script("leak", soaktest.Level(100*mib), soaktest.Sawtooth(80*mib, 7*time.Minute), soaktest.Leak(0.2*mib),
		soaktest.Step(500*mib, day), soaktest.Step(-500*mib, day+2*every))
	report, _ := soaktest.Simulate(t, soak.Options{Name: "week", Duration: 7 * day, Every: every, Probes: []soak.Probe{leak, sampler}, JournalDir: dir})
	if s, _ := report.Subjects[0].Lookup("sampler"); s.Finding.Verdict.Failed() || journalBytes > 5*mib {
		t.Errorf("with a journal of %d bytes: %s", journalBytes, report)
	}
	s := wantSeries(t, report, "leak", soak.Growing)
	var peak float64
	for _, p := range s.Points {
		peak = max(peak, p.Value)
	}
	if !near(float64(s.Samples), float64(7*day/every)) || len(s.Points) > 1024 || peak < 600*mib || !near(s.Finding.Trend.PerHour.Value, 0.2*mib) {
		t.Errorf("%d points of %d samples, peak %v: %s", len(s.Points), s.Samples, peak, report)
	}
}

func TestCausesCoverMostOfARunWhoseSamplesCrowdAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 10*3600 + 380
		leak := script("leak", soaktest.Leak(3600))
		leak.Metric.Max = limit
		opts := scripted(400, leak)
		opts.Every = time.Hour
		report, _ := soak.Run(t.Context(), func(ctx context.Context, i int) error {
			if i < 20 {
				return sleep(ctx, 30*time.Minute)
			}
			return sleep(ctx, 1100*time.Millisecond)
		}, opts)
		if causes := wantSeries(t, report, "leak", soak.OverLimit).Causes; len(causes) != 1 || causes[0].Growth < limit/2 {
			t.Errorf("the causes are %v, want one of over %d", causes, limit/2)
		}
	})
}
