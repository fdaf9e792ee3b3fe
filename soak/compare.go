package soak

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/stats"
)

// CompareOptions configure [Compare].
type CompareOptions struct {
	// Tolerance is the share by which a level may rise. The default is 0.1.
	Tolerance float64
}

// A Regression is a way in which a report is worse than its baseline.
type Regression struct {
	Subject string `json:"subject"`
	Series  string `json:"series,omitempty"`
	Reason  string `json:"reason"`
}

// String says what is worse, in a line.
func (r Regression) String() string {
	if r.Series == "" {
		return printable(r.Subject + " " + r.Reason)
	}
	return printable(r.Subject + ": " + r.Series + " " + r.Reason)
}

// Compare lists what is worse in current than in baseline, matching subjects and
// series by name: a verdict that no longer passes, a floor or a high level (the
// 95th percentile of the second half) that is higher, and anything that is
// missing. A rise counts if it is beyond both the tolerance and the noise of the
// two runs. Guards are left out. Two reports of one subject each match whatever its name.
func Compare(baseline, current Report, opts CompareOptions) []Regression {
	var found []Regression
	unmatched := slices.Clone(current.Subjects)
	for _, old := range baseline.Subjects {
		i := slices.IndexFunc(unmatched, func(s Subject) bool { return s.Name == old.Name })
		if len(baseline.Subjects) == 1 && len(current.Subjects) == 1 {
			i = 0
		}
		if i < 0 {
			found = append(found, Regression{Subject: old.Name, Reason: "is in the baseline, and missing now"})
			continue
		}
		subject := unmatched[i]
		if len(old.Failures) == 0 && len(subject.Failures) > 0 {
			found = append(found, Regression{Subject: subject.Name, Reason: "fails now: " + subject.Failures[0].Reason})
		}
		for _, before := range old.Series {
			if before.Guard {
				continue
			}
			reason := "is in the baseline, and missing now"
			if now, ok := subject.Lookup(before.Name); ok {
				reason = worsening(before, now, cmp.Or(opts.Tolerance, 0.1))
			}
			if reason != "" {
				found = append(found, Regression{Subject: subject.Name, Series: before.Name, Reason: reason})
			}
		}
		unmatched = slices.Delete(unmatched, i, i+1)
	}
	return found
}

// worsening says how a series has become worse, or returns "".
func worsening(before, now Series, tolerance float64) string {
	was, is := before.Finding, now.Finding
	if is.Verdict.Failed() && is.Verdict.Compare(was.Verdict) > 0 {
		return fmt.Sprintf("was %s, and is %s", cmp.Or(was.Verdict, "not judged"), is.Verdict)
	}
	if was.Trend == nil || is.Trend == nil || len(before.Points) == 0 || len(now.Points) == 0 {
		return ""
	}
	noise, format := max(was.Trend.Detectable, is.Trend.Detectable), now.Unit.Format
	oldHigh, oldSpread := highLevel(before.Points)
	newHigh, _ := highLevel(now.Points)
	switch oldFloor, newFloor := was.Trend.End, is.Trend.End; {
	case newFloor-oldFloor > max(noise, tolerance*math.Abs(oldFloor)):
		return fmt.Sprintf("settles at %s, up from %s", format(newFloor), format(oldFloor))
	case newHigh-oldHigh > max(noise, oldSpread, tolerance*math.Abs(oldHigh)):
		return fmt.Sprintf("peaks at %s, up from %s", format(newHigh), format(oldHigh))
	}
	return ""
}

// highLevel returns the 95th percentile of the second half of points, and its distance from the median.
func highLevel(points []Point) (high, spread float64) {
	var values []float64
	for _, p := range points[len(points)/2:] {
		values = append(values, p.Value)
	}
	slices.Sort(values)
	high = stats.Percentile(values, 95)
	return high, high - stats.Percentile(values, 50)
}
