package soak

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrFailed is in the error of a run that was carried out and did not pass.
var ErrFailed = errors.New("soak: failed")

// A Report is plain data about one or more subjects. It survives JSON and gob,
// so a worker can return it as its result.
type Report struct {
	Subjects []Subject
}

// A Subject is one function or process tree that was soaked.
type Subject struct {
	Name       string        `json:"name"`
	Host       string        `json:"host,omitempty"`
	Started    time.Time     `json:"started,omitzero"`
	Elapsed    time.Duration `json:"-"`
	Iterations int           `json:"iterations,omitempty"`
	Restarts   []Restart     `json:"restarts,omitempty"`
	// Failures are what went wrong apart from the series.
	Failures []Failure `json:"failures,omitempty"`
	// Unavailable names the metrics that could not be measured on this platform.
	Unavailable []string `json:"unavailable,omitempty"`
	Series      []Series `json:"series"`
}

// A Restart is a place where a run went on from its journal in a new process.
type Restart struct {
	Time   time.Duration `json:"-"`
	Reason string        `json:"reason"` // how the process before it ended
}

// A Failure is a hang, a kill or an error.
type Failure struct {
	Verdict Verdict `json:"verdict"` // over-limit or inconclusive
	Reason  string  `json:"reason"`
	Dump    string  `json:"dump,omitempty"` // of all goroutines, after a hang
}

// Merge returns a report of all the subjects, in order of name, with "worker 9"
// before "worker 10". It is associative, and the zero Report is its identity.
// The result shares memory with the arguments.
func Merge(reports ...Report) Report {
	var merged Report
	for _, r := range reports {
		merged.Subjects = append(merged.Subjects, r.Subjects...)
	}
	slices.SortStableFunc(merged.Subjects, func(a, b Subject) int {
		stemA, stemB := strings.TrimRight(a.Name, "0123456789"), strings.TrimRight(b.Name, "0123456789")
		switch {
		case stemA != stemB:
			return strings.Compare(stemA, stemB)
		case len(a.Name) != len(b.Name):
			return len(a.Name) - len(b.Name)
		}
		return strings.Compare(a.Name, b.Name)
	})
	return merged
}

// Verdict returns the worst verdict of any subject. A report of none is inconclusive.
func (r Report) Verdict() Verdict {
	var verdicts []Verdict
	for _, s := range r.Subjects {
		verdicts = append(verdicts, s.Verdict())
	}
	return worst(verdicts)
}

// Verdict returns the worst verdict of the subject's series and failures.
// A subject of which nothing was judged is inconclusive.
func (s Subject) Verdict() Verdict {
	var verdicts []Verdict
	for _, f := range s.Failures {
		verdicts = append(verdicts, f.Verdict, Inconclusive)
	}
	for _, series := range s.Series {
		verdicts = append(verdicts, series.Finding.Verdict)
	}
	return worst(verdicts)
}

func worst(verdicts []Verdict) Verdict {
	if v := slices.MaxFunc(append(verdicts, ""), Verdict.Compare); v != "" {
		return v
	}
	return Inconclusive
}

// Err returns nil if every subject passed, and otherwise an error that wraps
// [ErrFailed] and gives the worst reasons in a line.
func (r Report) Err() error {
	if !r.Verdict().Failed() {
		return nil
	}
	var problems []Failure
	for _, s := range r.Subjects {
		for _, p := range s.problems() {
			problems = append(problems, Failure{Verdict: p.Verdict, Reason: s.Name + ": " + p.Reason})
		}
	}
	if len(problems) == 0 {
		return fmt.Errorf("%w: the report has no subject", ErrFailed)
	}
	slices.SortStableFunc(problems, func(a, b Failure) int { return b.Verdict.Compare(a.Verdict) })
	const most = 2
	var reasons []string
	for _, p := range problems[:min(most, len(problems))] {
		reasons = append(reasons, p.Reason)
	}
	if len(problems) > most {
		reasons = append(reasons, fmt.Sprintf("and %d more", len(problems)-most))
	}
	return fmt.Errorf("%w: %s", ErrFailed, printable(strings.Join(reasons, "; ")))
}

const nothingJudged = "no metric was judged"

// worthTelling says whether a finding fails the subject, other than by the few
// samples that everything has in a run that was cut short.
func (s Subject) worthTelling(f Finding) bool {
	cutShort := len(s.Failures) > 0 || s.Verdict() == OverLimit
	return f.Verdict.Failed() && (f.Needed == 0 || !cutShort)
}

// problems lists all that fails a subject, in a line each.
func (s Subject) problems() []Failure {
	problems := slices.Clone(s.Failures)
	for _, series := range s.Series {
		f := series.Finding
		if !s.worthTelling(f) {
			continue
		}
		reason := series.Name + " " + f.Reason
		if f.Verdict == Growing && f.Trend != nil {
			reason = series.Name + " is growing by " + f.Trend.rates(series.Unit, false)
		}
		if len(series.Causes) > 0 {
			reason += ", most of all " + brief(series.Causes[0].Name)
		}
		problems = append(problems, Failure{Verdict: f.Verdict, Reason: reason})
	}
	if len(problems) == 0 && s.Verdict().Failed() {
		return []Failure{{Verdict: Inconclusive, Reason: nothingJudged}}
	}
	return problems
}

// brief cuts a stack to its two innermost frames.
func brief(cause string) string {
	frames := strings.SplitN(cause, " < ", 3)
	return strings.Join(frames[:min(2, len(frames))], " < ")
}

// Lookup returns the series with the given name.
func (s Subject) Lookup(name string) (Series, bool) {
	i := slices.IndexFunc(s.Series, func(series Series) bool { return series.Name == name })
	if i < 0 {
		return Series{}, false
	}
	return s.Series[i], true
}
