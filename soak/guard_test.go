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

func TestASlowdownCountsUnlessTheMachineCouldAccountForIt(t *testing.T) {
	level := func(value float64) func(float64) float64 { return func(float64) float64 { return value } }
	same := func(took float64) float64 { return took }
	busier := func(took float64) float64 { return 100 - 100/took }
	for name, c := range map[string]struct {
		work, wait func(took float64) float64
		want       Verdict
	}{
		"more work on a calm machine":           {same, level(2), Growing},
		"more sleep on a calm machine":          {level(0.1), level(2), Growing},
		"more work on a busy machine":           {same, level(80), Growing},
		"a busier machine":                      {level(1), busier, ""},
		"a busier machine that slows each core": {same, busier, ""},
		"a machine too busy to tell by how far": {level(0.1), level(90), ""},
	} {
		times := Series{Metric: iterationTime}
		var work, waits []Point
		for i := range 100 {
			took := 1 + float64(i)/25
			at := func(value float64) Point {
				return Point{Time: time.Duration(i) * time.Second, Iteration: i, Value: value}
			}
			times.Points, work, waits = append(times.Points, at(took)), append(work, at(c.work(took))), append(waits, at(c.wait(took)))
		}
		if f := excuseSlowdown(Judge(times), work, waits, nil); f.Verdict != c.want {
			t.Errorf("%s: %q: %s", name, f.Verdict, f.Reason)
		}
	}
}
