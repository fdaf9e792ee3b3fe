package soak_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

// A probeFunc measures "odd".
type probeFunc func(ctx context.Context) ([]float64, error)

func (probeFunc) Metrics() []soak.Metric                          { return []soak.Metric{{Name: "odd"}} }
func (f probeFunc) Sample(ctx context.Context) ([]float64, error) { return f(ctx) }

func TestAProbeThatFailsOrHangsLeavesAGap(t *testing.T) {
	down := errors.New("exporter is down")
	for name, c := range map[string]struct {
		fault soaktest.Fault
		want  soak.Verdict
	}{
		"fails briefly":         {soaktest.Fault{From: 15 * time.Hour, To: 16 * time.Hour, Err: down}, soak.Stable},
		"hangs briefly":         {soaktest.Fault{From: 15 * time.Hour, To: 16 * time.Hour}, soak.Stable},
		"fails in the warm-up":  {soaktest.Fault{To: 8 * time.Hour, Err: down}, soak.Stable},
		"fails for long":        {soaktest.Fault{From: 15 * time.Hour, To: 20 * time.Hour, Err: down}, soak.Inconclusive},
		"hangs to the end":      {soaktest.Fault{From: 20 * time.Hour}, soak.Inconclusive},
		"never works":           {soaktest.Fault{Err: down}, soak.Inconclusive},
		"stops being supported": {soaktest.Fault{From: 12 * time.Hour, Err: errors.ErrUnsupported}, soak.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			odd := script("odd", soaktest.Level(mib))
			odd.Faults = []soaktest.Fault{c.fault}
			report, err := soaktest.Simulate(t, soak.Options{Every: 5 * time.Minute, Probes: []soak.Probe{odd, steady()}})
			gaps := wantSeries(t, report, "odd", c.want).Gaps
			if len(gaps) != 1 || (gaps[0].From-c.fault.From).Abs() > 10*time.Minute || errors.Is(err, soak.ErrFailed) != c.want.Failed() {
				t.Errorf("gaps %+v, error %v", gaps, err)
			}
			if other := wantSeries(t, report, "steady", soak.Stable); len(other.Gaps) > 0 || other.Samples < 280 {
				t.Errorf("the other probe has %d samples and the gaps %v", other.Samples, other.Gaps)
			}
		})
	}
}

func TestAProbeThatMisbehavesCannotMakeARunPass(t *testing.T) {
	for want, probe := range map[string]probeFunc{
		"panic: oops":            func(context.Context) ([]float64, error) { panic("oops") },
		"the probe gave NaN":     func(context.Context) ([]float64, error) { return []float64{math.NaN()}, nil },
		"2 values for 1 metrics": func(context.Context) ([]float64, error) { return []float64{1, 2}, nil },
		"did not answer":         func(context.Context) ([]float64, error) { time.Sleep(day); return []float64{1}, nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			report, err := soak.Run(t.Context(), aMinute, scripted(30, probe, steady()))
			wantSeries(t, report, "odd", soak.Inconclusive)
			wantText(t, err, "odd was never measured", want)
			time.Sleep(day) // for the probe that was left behind
		})
	}
}

func TestWhatCannotBeMeasuredIsUnavailableAndNotZero(t *testing.T) {
	unsupported := probeFunc(func(context.Context) ([]float64, error) { return nil, errors.ErrUnsupported })
	report, err := soaktest.Simulate(t, soak.Options{Every: 10 * time.Minute, Probes: []soak.Probe{unsupported, steady()}})
	if _, found := report.Subjects[0].Lookup("odd"); err != nil || found || !slices.Equal(report.Subjects[0].Unavailable, []string{"odd"}) {
		t.Errorf("%v: %s", err, report)
	}
	_, err = soaktest.Simulate(t, soak.Options{Every: 10 * time.Minute, Probes: []soak.Probe{unsupported}, Skip: []string{"iteration_time"}})
	wantText(t, err, "no metric was judged")
}

func TestACostlyProbeRestsButGetsEnoughSamples(t *testing.T) {
	for _, c := range []struct {
		opts        soak.Options
		step, cost  time.Duration
		least, most int
	}{
		{soak.Options{Duration: 20 * time.Minute}, 10 * time.Second, 50 * time.Millisecond, 48, 240}, // 1% of the time
		{soak.Options{Iterations: 50}, time.Millisecond, time.Second, 40, 100},
		{soak.Options{Duration: time.Minute}, 10 * time.Millisecond, time.Second, 30, 60},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.opts.OnlyProbes = true
			c.opts.Probes = []soak.Probe{probeFunc(func(ctx context.Context) ([]float64, error) { return []float64{1}, sleep(ctx, c.cost) })}
			report, _ := soak.Run(t.Context(), func(ctx context.Context, _ int) error { return sleep(ctx, c.step) }, c.opts)
			if n := wantSeries(t, report, "odd", soak.Stable).Samples; n < c.least || n > c.most {
				t.Errorf("%d samples that cost %s: %s", n, c.cost, report)
			}
			if n := report.Subjects[0].Iterations; c.opts.Duration > 0 && time.Duration(n)*c.step < c.opts.Duration*9/10 {
				t.Errorf("the probe left time for %d iterations of %s", n, c.step)
			}
		})
	}
}

func TestASlowProbeIsStillAskedBetweenIterations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The machine grows busier, and the probe slower, half-way through.
		var working, busier atomic.Bool
		probe := probeFunc(func(ctx context.Context) ([]float64, error) {
			err := sleep(ctx, time.Duration(when(busier.Load(), float64(300*time.Millisecond))))
			return []float64{100 + when(working.Load(), 50)}, err
		})
		report, _ := soak.Run(t.Context(), func(ctx context.Context, i int) error {
			working.Store(true)
			defer working.Store(false)
			busier.Store(i >= 25)
			return sleep(ctx, time.Second)
		}, soak.Options{Iterations: 50, OnlyProbes: true, Probes: []soak.Probe{probe}})
		if floor := wantSeries(t, report, "odd", soak.Stable).Finding.Trend.End; floor != 100 {
			t.Errorf("the floor ends at %v", floor)
		}
	})
}

func TestGapsAreBoundedInNumber(t *testing.T) {
	var calls int
	flaky := probeFunc(func(context.Context) ([]float64, error) {
		if calls++; calls%3 == 0 {
			return nil, errors.New("busy")
		}
		return []float64{1}, nil
	})
	report, _ := soaktest.Simulate(t, soak.Options{Probes: []soak.Probe{flaky}})
	s, _ := report.Subjects[0].Lookup("odd")
	var missed int
	for _, g := range s.Gaps {
		missed += g.Missed
	}
	if len(s.Gaps) > 64 || missed != calls/3 {
		t.Errorf("%d gaps missed %d of %d samples", len(s.Gaps), missed, calls)
	}
}
