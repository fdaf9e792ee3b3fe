package soak

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/internal/seconds"
)

// A Probe measures one or more metrics. A run calls it from one goroutine at a
// time, while the subject runs.
type Probe interface {
	// Metrics says what Sample returns. It is called once.
	Metrics() []Metric
	// Sample returns a value for each metric. An error, a panic or a NaN leaves
	// a gap. A probe that only ever returns [errors.ErrUnsupported] is reported
	// as unavailable, and does not count against the run.
	Sample(ctx context.Context) ([]float64, error)
}

// An Explainer is a [Probe] that can split a metric by where it comes from.
// The difference between an early breakdown and a late one gives the causes of growth.
type Explainer interface {
	// Breakdown is called a few dozen times a run at most.
	Breakdown(ctx context.Context, metric string) (map[string]float64, error)
}

// A Metric says what a series measures, and how to judge it.
type Metric struct {
	// Name is a kind, such as "heap", or a kind and an instance, such as "dir_bytes:spill".
	Name  string `json:"name"`
	Unit  Unit   `json:"unit,omitempty"`
	About string `json:"about,omitempty"` // a phrase for people
	Limits
	// Guard marks a figure that is not the subject's alone. It is held to Max and
	// Reserve, and its trend is not judged.
	Guard bool `json:"guard,omitempty"`
	// DrawsOn names the series of what is left for this one to use, if there is one.
	DrawsOn string `json:"draws_on,omitempty"`
}

// Kind returns the name without its instance.
func (m Metric) Kind() string {
	kind, _, _ := strings.Cut(m.Name, ":")
	return kind
}

// Limits are in the metric's unit. Zero means none.
type Limits struct {
	// MinGrowth and MinShare give the least growth that matters over the second half
	// of a run: the larger of an amount and a share of the level. If both are zero
	// it is 1.5% of the level.
	MinGrowth float64 `json:"min_growth,omitempty"`
	MinShare  float64 `json:"min_share,omitempty"`
	// Max ends the run as soon as a sample is above it.
	Max float64 `json:"max,omitempty"`
	// MaxPerHour allows growth up to a rate, as a log needs. Faster growth is over the limit.
	MaxPerHour float64 `json:"max_per_hour,omitempty"`
	// Reserve is for a metric of what is left. It ends the run as soon as a sample is below it.
	Reserve float64 `json:"reserve,omitempty"`
}

// overlay returns l with the fields that are set in top replaced.
func (l Limits) overlay(top Limits) Limits {
	if top.MinGrowth != 0 || top.MinShare != 0 {
		l.MinGrowth, l.MinShare = top.MinGrowth, top.MinShare
	}
	l.Max, l.MaxPerHour, l.Reserve = cmp.Or(top.Max, l.Max), cmp.Or(top.MaxPerHour, l.MaxPerHour), cmp.Or(top.Reserve, l.Reserve)
	return l
}

// A Unit says how a metric's values are written. The zero value is a plain number.
type Unit string

// The units.
const (
	Count   Unit = ""
	Bytes   Unit = "bytes"
	Seconds Unit = "seconds"
)

// Format writes a value to about three figures. A unit of the caller's own follows the number.
func (u Unit) Format(value float64) string {
	size := math.Abs(value)
	switch {
	case value < 0:
		return "-" + u.Format(size)
	case u == Bytes && size < 1<<63:
		return humanize.IBytesN(uint64(size), 3)
	case u == Seconds && size < 1e9:
		return formatDuration(seconds.ToDuration(size))
	case size >= 999.5 && size < 1e15:
		return strings.TrimSpace(humanize.Commaf(math.Round(size)) + " " + string(u))
	}
	return strings.TrimSpace(strconv.FormatFloat(size, 'g', 3, 64) + " " + string(u))
}

// formatDuration rounds d to what a person wants to read.
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 3*day:
		return Count.Format(float64(d)/float64(day)) + " days"
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	grain := time.Nanosecond
	for grain < time.Second && d >= 1000*grain {
		grain *= 10
	}
	return d.Round(grain).String()
}

// Gauge returns a probe of one metric. Read is called from another goroutine than the subject's.
func Gauge(metric Metric, read func() float64) Probe {
	return funcProbe{metrics: []Metric{metric}, sample: func(context.Context) ([]float64, error) {
		return []float64{read()}, nil
	}}
}

// A funcProbe is a Probe and an Explainer made of functions.
type funcProbe struct {
	metrics   []Metric
	sample    func(ctx context.Context) ([]float64, error)
	breakdown func(ctx context.Context, metric string) (map[string]float64, error) // may be nil
}

func (p funcProbe) Metrics() []Metric { return p.metrics }

func (p funcProbe) Sample(ctx context.Context) ([]float64, error) { return p.sample(ctx) }

func (p funcProbe) Breakdown(ctx context.Context, metric string) (map[string]float64, error) {
	if p.breakdown == nil {
		return nil, nil
	}
	return p.breakdown(ctx, metric)
}
