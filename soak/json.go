package soak

import (
	"encoding/json"
	"fmt"

	"github.com/millrace/millrace/internal/seconds"
)

// reportVersion is the version of a report's JSON.
const reportVersion = 1

type reportJSON struct {
	Version  int       `json:"version"`
	Passed   bool      `json:"passed"`
	Verdict  Verdict   `json:"verdict"`
	Subjects []Subject `json:"subjects"`
}

// MarshalJSON adds the format's version and the overall verdict.
func (r Report) MarshalJSON() ([]byte, error) {
	return json.Marshal(reportJSON{reportVersion, !r.Verdict().Failed(), r.Verdict(), r.Subjects})
}

// UnmarshalJSON refuses what is not a report, or is of a newer version.
func (r *Report) UnmarshalJSON(data []byte) error {
	var wire reportJSON
	err := json.Unmarshal(data, &wire)
	switch {
	case wire.Version > reportVersion:
		return fmt.Errorf("soak: the report is of version %d, and this program reads up to version %d", wire.Version, reportVersion)
	case err != nil:
		return fmt.Errorf("soak: reading a report: %w", err)
	case wire.Version < 1:
		return fmt.Errorf("soak: not a report: it has no %q", "version")
	}
	r.Subjects = wire.Subjects
	return nil
}

// MarshalJSON writes [seconds, iteration, value], since a report holds many thousands.
func (p Point) MarshalJSON() ([]byte, error) {
	return json.Marshal([3]float64{p.Time.Seconds(), float64(p.Iteration), p.Value})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Point) UnmarshalJSON(data []byte) error {
	var wire [3]float64
	err := json.Unmarshal(data, &wire)
	*p = Point{Time: seconds.ToDuration(wire[0]), Iteration: int(wire[1]), Value: wire[2]}
	return err
}

// Each wire method below returns a view of its receiver, for reading and for
// writing, in which durations are seconds.

func (s *Subject) wire() any {
	type plain Subject
	return &struct {
		Verdict Verdict           `json:"verdict"`
		Elapsed *seconds.Duration `json:"elapsed_seconds"`
		*plain
	}{s.Verdict(), (*seconds.Duration)(&s.Elapsed), (*plain)(s)}
}

func (r *Restart) wire() any {
	type plain Restart
	return &struct {
		Time *seconds.Duration `json:"time_seconds"`
		*plain
	}{(*seconds.Duration)(&r.Time), (*plain)(r)}
}

func (g *Gap) wire() any {
	type plain Gap
	return &struct {
		From *seconds.Duration `json:"from_seconds"`
		To   *seconds.Duration `json:"to_seconds"`
		*plain
	}{(*seconds.Duration)(&g.From), (*seconds.Duration)(&g.To), (*plain)(g)}
}

func (f *Finding) wire() any {
	type plain Finding
	return &struct {
		*plain
		TimeLeft *seconds.Duration `json:"time_left_seconds,omitzero"`
	}{(*plain)(f), (*seconds.Duration)(&f.TimeLeft)}
}

func (t *Trend) wire() any {
	type plain Trend
	return &struct {
		WarmUp *seconds.Duration `json:"warm_up_seconds"`
		From   *seconds.Duration `json:"from_seconds"`
		To     *seconds.Duration `json:"to_seconds"`
		*plain
	}{(*seconds.Duration)(&t.WarmUp), (*seconds.Duration)(&t.From), (*seconds.Duration)(&t.To), (*plain)(t)}
}

// MarshalJSON writes durations as seconds.
func (s Subject) MarshalJSON() ([]byte, error) { return json.Marshal(s.wire()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (s *Subject) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, s.wire()) }

// MarshalJSON writes durations as seconds.
func (r Restart) MarshalJSON() ([]byte, error) { return json.Marshal(r.wire()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (r *Restart) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, r.wire()) }

// MarshalJSON writes durations as seconds.
func (g Gap) MarshalJSON() ([]byte, error) { return json.Marshal(g.wire()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (g *Gap) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, g.wire()) }

// MarshalJSON writes durations as seconds.
func (f Finding) MarshalJSON() ([]byte, error) { return json.Marshal(f.wire()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (f *Finding) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, f.wire()) }

// MarshalJSON writes durations as seconds.
func (t Trend) MarshalJSON() ([]byte, error) { return json.Marshal(t.wire()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (t *Trend) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, t.wire()) }
