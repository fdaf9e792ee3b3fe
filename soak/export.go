package soak

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/junit"
)

// WriteCSV writes a row for each point, with the columns subject, series, unit,
// seconds, iteration and value. A gap has no rows.
func (r Report) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	_ = out.Write([]string{"subject", "series", "unit", "seconds", "iteration", "value"}) // Error has any failure
	for _, subject := range r.Subjects {
		for _, s := range subject.Series {
			for _, p := range s.Points {
				_ = out.Write([]string{
					textCell(subject.Name), textCell(s.Name), textCell(string(s.Unit)),
					number(p.Time.Seconds()), strconv.Itoa(p.Iteration), number(p.Value),
				})
			}
		}
	}
	out.Flush()
	return out.Error()
}

// textCell keeps a spreadsheet from taking text for a formula.
func textCell(text string) string {
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}

// WriteJUnit writes a test suite for each subject, with a case for each series,
// and one named "run" for what went wrong apart from them.
func (r Report) WriteJUnit(w io.Writer) error {
	if len(r.Subjects) == 0 {
		return junit.Write(w, junit.Suite{Name: "soak", Cases: []junit.Case{{Name: "run", Failure: r.Err().Error()}}})
	}
	suites := make([]junit.Suite, len(r.Subjects))
	for i, subject := range r.Subjects {
		suites[i] = subject.junitSuite()
	}
	return junit.Write(w, suites...)
}

func (s Subject) junitSuite() junit.Suite {
	run := junit.Case{Name: "run", Time: s.Elapsed, Output: s.Describe()}
	var reasons []string
	for _, f := range s.Failures {
		reasons = append(reasons, f.Reason)
		run.Output += "\n" + f.Dump
	}
	cases := []junit.Case{run}
	judged := false
	for _, series := range s.Series {
		f := series.Finding
		c := junit.Case{Name: series.Name, Output: strings.Join(append([]string{series.Name + " " + f.Reason}, series.Details()...), "\n")}
		if f.Verdict.Failed() {
			c.Failure = string(f.Verdict) + ": " + series.Name + " " + f.Reason
		}
		cases, judged = append(cases, c), judged || f.Verdict != ""
	}
	for _, name := range s.Unavailable {
		cases = append(cases, junit.Case{Name: name, Skipped: "unavailable on this platform"})
	}
	if !judged {
		reasons = append(reasons, nothingJudged)
	}
	cases[0].Failure = strings.Join(reasons, "; ")
	return junit.Suite{Name: s.Name, Time: s.Elapsed, Cases: cases}
}
