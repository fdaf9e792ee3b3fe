package soak

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheSentryStopsALeakInTimeAndNothingElse(t *testing.T) {
	const limit = 512 * mib
	// An iteration takes and gives back mebibytes, at two gibibytes a second.
	for name, c := range map[string]struct {
		iteration func(i int) (take, give int64)
		stops     bool
	}{
		"a leak in small pieces":     {func(int) (int64, int64) { return 1, 0 }, true},
		"a fifth in each iteration":  {func(int) (int64, int64) { return 100, 0 }, true},
		"a late runaway":             {func(i int) (int64, int64) { return 30, int64(30 * max(0, min(1, 150-i))) }, true},
		"three quarters, and stays":  {func(i int) (int64, int64) { return int64(384 * max(0, 1-i)), 0 }, false},
		"a third twice, and stays":   {func(i int) (int64, int64) { return int64(170 * max(0, min(1, 2-i))), 0 }, false},
		"three quarters, given back": {func(int) (int64, int64) { return 384, 384 }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var used, peak atomic.Int64
			left := roomProbe{Gauge(Metric{Name: "left", Unit: Bytes, Guard: true, Limits: Limits{Reserve: reserve(limit, limit)}},
				func() float64 { return float64(limit - used.Load()) })}
			report, _ := Run(t.Context(), func(_ context.Context, i int) error {
				take, give := c.iteration(i)
				for ; take > 0; take -= min(take, 8) {
					time.Sleep(time.Duration(min(take, 8)) * time.Second / 2048)
					peak.Store(max(peak.Load(), used.Add(min(take, 8)*mib)))
				}
				used.Add(-give * mib)
				return nil
			}, Options{Iterations: map[bool]int{true: 100_000, false: 30}[c.stops], Every: time.Second, OnlyProbes: true, Probes: []Probe{left}})
			if stopped := strings.Contains(report.String(), "over-limit  left"); stopped != c.stops || peak.Load() >= limit {
				t.Errorf("%s: peak %s: %s", name, Bytes.Format(float64(peak.Load())), report)
			}
		})
	}
}

func TestABusierMachineIsNoSlowdown(t *testing.T) {
	for machineIsBusier, want := range map[bool]Verdict{true: "", false: Growing} {
		times, waits := Series{Metric: iterationTime}, []Point{}
		for i := range 100 {
			at, took := time.Duration(i)*time.Second, 1+float64(i)/25
			times.Points = append(times.Points, Point{Time: at, Iteration: i, Value: took})
			waits = append(waits, Point{Time: at, Value: map[bool]float64{true: 100 - 100/took, false: 30}[machineIsBusier]})
		}
		if f := excuseSlowdown(Judge(times), waits); f.Verdict != want {
			t.Errorf("busier %v: %s", machineIsBusier, f.Reason)
		}
	}
}

func TestAMachineThatLosesItsCalmMomentsIsNoSlowdown(t *testing.T) {
	times, waits := Series{Metric: iterationTime}, []Point{}
	for i := range 200 {
		at, took := time.Duration(i)*time.Second, 5.0
		if i%4 == 0 {
			took = 1 + float64(i)/50
		}
		times.Points = append(times.Points, Point{Time: at, Iteration: i, Value: took})
		waits = append(waits, Point{Time: at, Value: 100 - 100/took})
	}
	f := Judge(times)
	if excused := excuseSlowdown(f, waits); f.Verdict != Growing || excused.Verdict != "" {
		t.Errorf("%s, and with the waits: %s", f.Reason, excused.Reason)
	}
}
