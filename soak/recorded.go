package soak

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/soak/internal/table"
)

// ReadCSV reads a series that something else recorded, for [Judge]: a column of times
// (seconds, Unix time, dates or times of day), then a column of values.
// Rows may be in any order, and a missing value is a gap. It takes the delimiters,
// titles and numbers that spreadsheets write, and refuses what could be read in two ways.
func ReadCSV(r io.Reader) (Series, error) {
	t, err := table.Read(r)
	if err != nil {
		return Series{}, fmt.Errorf("soak: %w", err)
	}
	origin := slices.Min(t.Seconds)
	if slices.Max(t.Seconds)-origin > 9e9 {
		return Series{}, errors.New("soak: the times span centuries: is the first column the time, in seconds?")
	}
	rows := make([]Point, len(t.Values))
	for i, value := range t.Values {
		rows[i] = Point{Time: seconds.ToDuration(t.Seconds[i] - origin), Value: value}
	}
	if err := putInOrder(rows); err != nil {
		return Series{}, fmt.Errorf("soak: %w", err)
	}
	s := Series{Metric: Metric{Name: cmp.Or(t.Heading, "value")}}
	if strings.Contains(strings.ToLower(s.Name), "bytes") {
		s.Unit = Bytes
	}
	for i, p := range rows {
		if finite(p.Value) {
			s.Points = append(s.Points, p)
			continue
		}
		if i == 0 || finite(rows[i-1].Value) {
			s.Gaps = append(s.Gaps, Gap{From: p.Time, Reason: "the file has no value"})
		}
		gap := &s.Gaps[len(s.Gaps)-1]
		gap.To = rows[min(i+1, len(rows)-1)].Time
		gap.Missed++
	}
	s.Samples = len(s.Points)
	return s, nil
}

// putInOrder sorts rows by time. It refuses rows that go over the same times again
// with other values, which are two series and would hide each other.
func putInOrder(rows []Point) error {
	if slices.IsSortedFunc(rows, byTime) {
		return nil
	}
	if slices.Reverse(rows); slices.IsSortedFunc(rows, byTime) {
		return nil
	}
	slices.SortStableFunc(rows, byTime)
	clashes := 0
	for i := 1; i < len(rows); i++ {
		if rows[i].Time == rows[i-1].Time && rows[i].Value != rows[i-1].Value {
			clashes++
		}
	}
	if clashes > len(rows)/10 {
		return errors.New("the times start again part of the way down: put each run in a file of its own")
	}
	return nil
}
