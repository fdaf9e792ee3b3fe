package soak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

// String summarises the report for a terminal, failures first. Of many subjects,
// those that passed get a line each.
func (r Report) String() string {
	var b strings.Builder
	subjects := slices.Clone(r.Subjects)
	slices.SortStableFunc(subjects, func(a, b Subject) int { return failedFirst(a.Verdict(), b.Verdict()) })
	failed, told := 0, map[string]bool{}
	for _, s := range subjects {
		if s.Verdict().Failed() {
			failed++
		}
		s.summarise(&b, len(subjects) == 1, told)
	}
	switch {
	case len(subjects) == 0:
		b.WriteString("FAIL: no subject\n")
	case len(subjects) > 1 && failed > 0:
		fmt.Fprintf(&b, "FAIL: %d of %d subjects\n", failed, len(subjects))
	case len(subjects) > 1:
		fmt.Fprintf(&b, "PASS: %d subjects\n", len(subjects))
	}
	return b.String()
}

// failedFirst puts the worst failures first, and keeps the order of what passed.
func failedFirst(a, b Verdict) int {
	if !a.Failed() && !b.Failed() {
		return 0
	}
	return b.Compare(a)
}

// Describe says in a phrase how long the subject ran, as in "15s, 50 iterations, 412 samples".
func (s Subject) Describe() string {
	var samples int
	for _, series := range s.Series {
		samples = max(samples, series.Samples)
	}
	parts := []string{formatDuration(s.Elapsed)}
	for _, c := range []struct {
		n    int
		noun string
	}{{s.Iterations, "iteration"}, {samples, "sample"}, {len(s.Restarts), "restart"}} {
		if c.n > 0 {
			parts = append(parts, english.Plural(c.n, c.noun, ""))
		}
	}
	return strings.Join(parts, ", ")
}

// summarise leaves out the details of a series if told has its name and first cause,
// since workers that run the same code fail alike.
func (s Subject) summarise(b *strings.Builder, everything bool, told map[string]bool) {
	outcome := "PASS"
	if s.Verdict().Failed() {
		outcome = "FAIL"
	}
	fmt.Fprintf(b, "%s %s: %s (%s)\n", outcome, printable(s.Name), s.Verdict(), s.Describe())
	for _, f := range s.Failures {
		fmt.Fprintf(b, "  %s\n", printable(f.Reason))
	}
	for _, r := range s.Restarts {
		fmt.Fprintf(b, "  restarted after %s: %s\n", formatDuration(r.Time), printable(r.Reason))
	}
	series := slices.Clone(s.Series)
	slices.SortStableFunc(series, func(a, b Series) int { return failedFirst(a.Finding.Verdict, b.Finding.Verdict) })
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	for _, one := range series {
		if f := one.Finding; s.worthTelling(f) || everything && !f.Verdict.Failed() {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", cmp.Or(f.Verdict, "-"), printable(one.Name), printable(f.Reason))
			if len(one.Causes) > 0 {
				key, _, _ := strings.Cut(one.Name+" "+one.Causes[0].Name, " (pid ")
				if told[key] {
					continue
				}
				told[key] = true
			}
			for _, line := range one.Details() {
				fmt.Fprintf(table, "\t\t  %s\n", printable(line))
			}
		}
	}
	_ = table.Flush() // into memory
	if everything && len(s.Unavailable) > 0 {
		fmt.Fprintf(b, "  unavailable here: %s\n", printable(strings.Join(s.Unavailable, ", ")))
	}
	for _, f := range s.Failures {
		for line := range strings.Lines(f.Dump) {
			fmt.Fprintf(b, "    %s\n", printable(strings.TrimSuffix(line, "\n")))
		}
	}
}

// Details returns what there is to say after the finding's reason, in a line each:
// the time left, the causes and the gaps.
func (s Series) Details() []string {
	var lines []string
	if s.Finding.TimeLeft > 0 {
		lines = append(lines, "at this rate it runs out of room in "+formatDuration(s.Finding.TimeLeft))
	}
	for _, c := range s.Causes {
		lines = append(lines, fmt.Sprintf("+%s  %s", s.Unit.Format(c.Growth), c.Name))
	}
	if s.Name == heapName && s.Finding.Verdict == Growing && len(s.Causes) == 0 {
		lines = append(lines, "the heap profile is too coarse to name a site: run longer, or with GODEBUG=memprofilerate=4096")
	}
	if n := len(s.Gaps); n > 0 {
		last := s.Gaps[n-1]
		lines = append(lines, fmt.Sprintf("%s, the last from %s to %s: %s",
			english.Plural(n, "gap", ""), formatDuration(last.From), formatDuration(last.To), last.Reason))
	}
	return lines
}

// printable keeps names that a subject chose, such as a file's, from steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
