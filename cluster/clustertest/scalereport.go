package clustertest

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/internal/junit"
	"github.com/millrace/millrace/internal/seconds"
)

// ScaleReport is what [Scale] measured.
type ScaleReport struct {
	Groups int `json:"groups"`
	// Up counts the groups that came up in time, and Completed those that then finished with the right results.
	Up        int `json:"groups_ready"`
	Completed int `json:"groups_completed"`
	// Failed counts those with any error.
	Failed int `json:"groups_failed"`
	// Simulated says that the times follow from the fake's delays and the library's own cost, and from no real engine.
	Simulated bool `json:"simulated"`
	// BindingOnly says that no member was waited for: the times end where the engine placed it.
	BindingOnly bool `json:"binding_only"`
	Preloaded   bool `json:"preloaded"`

	// Preload is how long preloading took.
	Preload time.Duration `json:"-"`
	// AllUp runs from the first submission until the last group that came up did.
	AllUp time.Duration `json:"-"`
	// PlacementsPerSecond is the members placed, over the time from the first submission to the last placement, or a
	// second if that is less. The submit rate bounds it.
	PlacementsPerSecond float64 `json:"placements_per_second"`
	// Ready is how long each group took to come up, and Members how long each member took over each step.
	Ready   cluster.Percentiles `json:"ready_seconds"`
	Members cluster.Timings     `json:"members"`

	results []groupResult
}

// MarshalJSON writes durations as seconds.
func (r ScaleReport) MarshalJSON() ([]byte, error) { return json.Marshal(r.fields()) }

// UnmarshalJSON reads what MarshalJSON writes, which has the figures but not the outcome of each group.
func (r *ScaleReport) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, r.fields()) }

func (r *ScaleReport) fields() any {
	type Plain ScaleReport
	return &struct {
		*Plain
		Preload *seconds.Duration `json:"preload_seconds"`
		AllUp   *seconds.Duration `json:"all_ready_seconds"`
	}{(*Plain)(r), (*seconds.Duration)(&r.Preload), (*seconds.Duration)(&r.AllUp)}
}

func (r *ScaleReport) sum(began time.Time) {
	var took []time.Duration
	var processes []cluster.Status
	for _, g := range r.results {
		processes = append(processes, g.processes...)
	}
	first, last := span(processes)
	if r.BindingOnly {
		began = first
	}
	for _, g := range r.results {
		if g.err != nil {
			r.Failed++
		}
		if g.upAt.IsZero() {
			continue
		}
		took = append(took, g.took)
		r.AllUp = max(r.AllUp, g.upAt.Sub(began))
		if g.err == nil && !r.BindingOnly {
			r.Completed++
		}
	}
	r.Up, r.Ready, r.Members = len(took), cluster.PercentilesOf(took), cluster.TimingsOf(processes)
	r.PlacementsPerSecond = float64(r.Members.Placed.Count) / max(last.Sub(first), time.Second).Seconds()
}

// Err returns nil if nothing went wrong, and otherwise how many groups failed, and why the first did.
func (r *ScaleReport) Err() error {
	if r.Failed == 0 {
		return nil
	}
	err := fmt.Errorf("clustertest: %d of %d groups failed", r.Failed, r.Groups)
	for i, g := range r.results {
		if g.err != nil {
			return fmt.Errorf("%w; group %d: %w", err, i, g.err)
		}
	}
	return err
}

// times says what kind of times the report has.
func (r *ScaleReport) times() string {
	kind := "measured"
	if r.Simulated {
		kind = "simulated"
	}
	if r.BindingOnly {
		kind += ", binding only"
	}
	return kind
}

// String returns a few lines for people.
func (r *ScaleReport) String() string {
	var text strings.Builder
	up := "ready"
	if r.BindingOnly {
		up = "placed"
	}
	fmt.Fprintf(&text, "%d of %d groups %s in %.1f s, %d completed (times are %s)\n", r.Up, r.Groups, up, r.AllUp.Seconds(), r.Completed, r.times())
	if r.Preloaded {
		fmt.Fprintf(&text, "preloading took %.1f s before that\n", r.Preload.Seconds())
	}
	fmt.Fprintf(&text, "%.0f placements/s\n%-18s %8s %8s %8s %8s\n", r.PlacementsPerSecond, "seconds until", "p50", "p90", "p99", "max")
	row := func(name string, p cluster.Percentiles) {
		if p.Count > 0 {
			fmt.Fprintf(&text, "%-18s %8.2f %8.2f %8.2f %8.2f\n", name, p.P50.Seconds(), p.P90.Seconds(), p.P99.Seconds(), p.Max.Seconds())
		}
	}
	row("a member is placed", r.Members.Placed)
	row("a member starts", r.Members.Started)
	row("a group is "+up, r.Ready)
	return text.String()
}

// WriteJUnit writes the report for a CI system, with a test case for each group.
func (r *ScaleReport) WriteJUnit(w io.Writer) error {
	suite := junit.Suite{Name: fmt.Sprintf("%d groups (%s)", r.Groups, r.times()), Time: r.AllUp}
	for _, p := range []struct {
		name  string
		value any
	}{
		{"times", r.times()},
		{"preloaded", r.Preloaded},
		{"placements_per_second", r.PlacementsPerSecond},
		{"ready_p50_seconds", r.Ready.P50.Seconds()},
		{"ready_p90_seconds", r.Ready.P90.Seconds()},
		{"ready_p99_seconds", r.Ready.P99.Seconds()},
	} {
		suite.Properties = append(suite.Properties, junit.Property{Name: p.name, Value: fmt.Sprint(p.value)})
	}
	for i, g := range r.results {
		c := junit.Case{Name: fmt.Sprint("group ", i), Time: g.took}
		if g.err != nil {
			c.Failure = g.err.Error()
		}
		suite.Cases = append(suite.Cases, c)
	}
	return junit.Write(w, suite)
}
