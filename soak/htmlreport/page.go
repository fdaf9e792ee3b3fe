package htmlreport

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace/millrace/soak"
)

// A page is what the template draws.
type page struct {
	Options
	Passed   bool
	Failed   int // subjects
	Failures []failureGroup
	Columns  []string // kinds of series
	Subjects []subjectView
}

type subjectView struct {
	soak.Subject
	ID     string
	Open   bool
	Cards  []card
	Row    [][]card // for each column
	Events []string
}

// A card is one series of one subject.
type card struct {
	soak.Series
	ID, Subject string
	Chart       chart
}

// Class names the card's colour.
func (c card) Class() string { return string(cmp.Or(c.Finding.Verdict, "guard")) }

// Level is the card's figure in the table.
func (c card) Level() string {
	if len(c.Points) == 0 {
		return "none"
	}
	if t := c.Finding.Trend; t != nil && !c.Finding.Verdict.Failed() {
		return c.Unit.Format(t.End)
	}
	return c.Unit.Format(c.Points[len(c.Points)-1].Value)
}

// A failureGroup is one kind of series that failed in one way. Sixteen workers that
// run the same code fail alike, so only the first is drawn large.
type failureGroup struct {
	First  card
	Others []card
}

func newPage(report soak.Report, opts Options) page {
	opts.Title = cmp.Or(opts.Title, "Soak report")
	p := page{Options: opts, Passed: !report.Verdict().Failed() && len(opts.Regressions) == 0, Columns: columns(report)}
	var failed []card
	for i, subject := range report.Subjects {
		view := subjectView{Subject: subject, ID: fmt.Sprint("s", i), Open: len(report.Subjects) <= 3, Row: make([][]card, len(p.Columns))}
		for j, s := range subject.Series {
			c := card{Series: s, ID: fmt.Sprint(view.ID, "-", j), Subject: subject.Name, Chart: newChart(s, subject, smallChart)}
			view.Cards = append(view.Cards, c)
			if column := slices.Index(p.Columns, s.Kind()); column >= 0 {
				view.Row[column] = append(view.Row[column], c)
			}
			// A run that was cut short has too few samples of everything, which is not the news.
			if cutShort := len(subject.Failures) > 0 || subject.Verdict() == soak.OverLimit; s.Finding.Verdict.Failed() && (s.Finding.Needed == 0 || !cutShort) {
				c.Chart = newChart(s, subject, largeChart)
				failed = append(failed, c)
			}
		}
		for _, r := range subject.Restarts {
			view.Events = append(view.Events, fmt.Sprintf("Restarted after %s: %s.", soak.Seconds.Format(r.Time.Seconds()), r.Reason))
		}
		if subject.Verdict().Failed() {
			p.Failed++
		}
		p.Subjects = append(p.Subjects, view)
	}
	p.Failures = group(failed)
	return p
}

// columns lists the kinds of series that have a verdict somewhere.
func columns(report soak.Report) []string {
	var kinds []string
	for _, subject := range report.Subjects {
		for _, s := range subject.Series {
			if s.Finding.Verdict != "" && !slices.Contains(kinds, s.Kind()) {
				kinds = append(kinds, s.Kind())
			}
		}
	}
	return kinds
}

func group(failed []card) []failureGroup {
	slices.SortStableFunc(failed, func(a, b card) int { return b.Finding.Verdict.Compare(a.Finding.Verdict) })
	var groups []failureGroup
	for _, c := range failed {
		i := slices.IndexFunc(groups, func(g failureGroup) bool {
			return g.First.Name == c.Name && g.First.Finding.Verdict == c.Finding.Verdict
		})
		if i < 0 {
			groups = append(groups, failureGroup{First: c})
		} else {
			groups[i].Others = append(groups[i].Others, c)
		}
	}
	return groups
}
