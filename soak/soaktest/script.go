package soaktest

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/soak"
)

// A Curve gives a value for each time since a script's first sample.
type Curve func(elapsed time.Duration) float64

// Level stays at a value.
func Level(value float64) Curve { return func(time.Duration) float64 { return value } }

// Leak grows from zero for ever.
func Leak(perHour float64) Curve { return func(t time.Duration) float64 { return perHour * t.Hours() } }

// Fill grows evenly from zero to height, and stops there, as a cache does.
func Fill(height float64, full time.Duration) Curve {
	return func(t time.Duration) float64 { return height * min(1, t.Seconds()/full.Seconds()) }
}

// Sawtooth rises to height and drops to zero once each period, as garbage does.
func Sawtooth(height float64, period time.Duration) Curve {
	return func(t time.Duration) float64 { return height * math.Mod(t.Seconds()/period.Seconds(), 1) }
}

// Step goes from zero to height at a time.
func Step(height float64, at time.Duration) Curve {
	return func(t time.Duration) float64 {
		if t < at {
			return 0
		}
		return height
	}
}

// A Script is a [soak.Probe] and a [soak.Explainer] of one metric. Use each in one run.
type Script struct {
	Metric soak.Metric
	// Parts add up to the metric's value, and their names are the causes.
	Parts map[string]Curve
	// Faults are stretches in which the probe does not work.
	Faults []Fault

	began time.Time
}

// A Fault makes a script fail from one time until another, or for good if To is zero.
type Fault struct {
	From, To time.Duration
	// Err is what Sample returns. If it is nil, Sample hangs until its context ends.
	Err error
}

// Metrics returns the script's metric.
func (s *Script) Metrics() []soak.Metric { return []soak.Metric{s.Metric} }

// Sample returns the sum of the parts now.
func (s *Script) Sample(ctx context.Context) ([]float64, error) {
	parts, err := s.Breakdown(ctx, s.Metric.Name)
	if err != nil {
		return nil, err
	}
	var sum float64
	for _, name := range slices.Sorted(maps.Keys(parts)) { // so that rounding repeats
		sum += parts[name]
	}
	return []float64{sum}, nil
}

// Breakdown returns the parts now.
func (s *Script) Breakdown(ctx context.Context, _ string) (map[string]float64, error) {
	if s.began.IsZero() {
		s.began = time.Now()
	}
	now := time.Since(s.began)
	for _, f := range s.Faults {
		switch {
		case now < f.From || f.To != 0 && now >= f.To:
		case f.Err != nil:
			return nil, f.Err
		default:
			<-ctx.Done()
			return nil, ctx.Err()
		}
	}
	parts := make(map[string]float64, len(s.Parts))
	for name, curve := range s.Parts {
		parts[name] = curve(now)
	}
	return parts, nil
}
