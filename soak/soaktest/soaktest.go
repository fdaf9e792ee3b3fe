// Package soaktest soaks a function in a test, and plays scripted soaks on a fake clock.
//
//	func TestServerDoesNotLeak(t *testing.T) {
//		soaktest.Run(t, func(ctx context.Context, _ int) error {
//			return fetch(ctx, server.URL)
//		}, soak.Options{Iterations: 500})
//	}
//
// A soak measures the whole process, so such a test must not be parallel.
//
// A script is a probe whose values are a function of time. With [Simulate], a
// day-long soak of scripts is a unit test of milliseconds.
package soaktest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/soak"
)

// Run soaks step as [soak.Run] does, logs the summary, and fails the test unless
// the run passes. With neither Iterations nor Duration it runs 200 iterations.
func Run(tb testing.TB, step func(ctx context.Context, iteration int) error, opts soak.Options) soak.Report {
	tb.Helper()
	opts.Name = cmp.Or(opts.Name, tb.Name())
	if opts.Iterations == 0 && opts.Duration == 0 {
		opts.Iterations = 200
	}
	report, err := soak.Run(tb.Context(), step, opts)
	if len(report.Subjects) > 0 {
		tb.Logf("\n%s", report)
	}
	if err != nil {
		tb.Error(err)
	}
	return report
}

// Simulate plays a soak of opts.Duration, by default a day, on the fake clock of
// [testing/synctest], and returns what [soak.Run] does. Only opts.Probes are
// sampled, by default 1,000 times. Inside a synctest bubble, call soak.Run
// yourself, with OnlyProbes set.
func Simulate(t *testing.T, opts soak.Options) (report soak.Report, err error) {
	t.Helper()
	opts.Name = cmp.Or(opts.Name, t.Name())
	opts.Duration = cmp.Or(opts.Duration, 24*time.Hour)
	opts.Every = cmp.Or(opts.Every, opts.Duration/1000)
	opts.OnlyProbes = true
	// The iterations only pass the time, in pieces that a journal can go on from.
	pause := opts.Duration / time.Duration(cmp.Or(opts.Iterations, 100))
	opts.IterationTimeout = cmp.Or(opts.IterationTimeout, 2*pause)
	synctest.Test(t, func(t *testing.T) {
		report, err = soak.Run(t.Context(), func(ctx context.Context, _ int) error {
			select {
			case <-time.After(pause):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}, opts)
	})
	return report, err
}

// TestProbe checks that p keeps the promises of [soak.Probe] and, if it is one, of [soak.Explainer].
func TestProbe(t *testing.T, p soak.Probe) {
	t.Helper()
	metrics, names := p.Metrics(), map[string]bool{"": true}
	if len(metrics) == 0 {
		t.Error("the probe has no metric")
	}
	for _, m := range metrics {
		if names[m.Name] {
			t.Errorf("%q is not a name of its own", m.Name)
		}
		names[m.Name] = true
	}
	for range 3 {
		values, err := p.Sample(t.Context())
		if errors.Is(err, errors.ErrUnsupported) {
			return
		}
		if err != nil || len(values) != len(metrics) {
			t.Fatalf("Sample gave %v, %v for %d metrics", values, err, len(metrics))
		}
		for i, v := range values {
			checkFinite(t, metrics[i].Name, v)
		}
	}
	if explainer, ok := p.(soak.Explainer); ok {
		for _, m := range metrics {
			parts, err := explainer.Breakdown(t.Context(), m.Name)
			if err != nil && !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("Breakdown of %s: %v", m.Name, err)
			}
			for name, v := range parts {
				checkFinite(t, m.Name+": "+name, v)
			}
		}
	}
}

func checkFinite(t *testing.T, name string, v float64) {
	t.Helper()
	if math.IsNaN(v) || math.IsInf(v, 0) {
		t.Errorf("%s is %v", name, v)
	}
}
