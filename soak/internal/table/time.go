package table

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const day = 24 * 60 * 60

// parseTimes reads a column of numbers, dates with times, times of day or durations, as seconds.
func parseTimes(cells []cell, heading string, delimiter rune) ([]float64, error) {
	usual := cells[len(cells)/2].text
	if !strings.ContainsAny(usual, ":/hms") && strings.Count(usual, "-") < 2 {
		return parseNumericTimes(cells, heading, delimiter)
	}
	dayFirst, err := parseClockTimes(cells, "2-1-2006")
	if at := strings.IndexAny(usual, "/-"); at < 1 || at > 2 {
		return dayFirst, err
	}
	// 01/02/2006 is two different days, which matters only if the file has another.
	monthFirst, otherErr := parseClockTimes(cells, "1-2-2006")
	switch {
	case otherErr != nil:
		return dayFirst, err
	case err != nil:
		return monthFirst, nil
	}
	for i, c := range cells {
		if math.Abs(dayFirst[i]-dayFirst[0]-(monthFirst[i]-monthFirst[0])) > 1 {
			return nil, c.errorf("may start with the day or the month: write dates as in 2006-01-02 15:04:05")
		}
	}
	return dayFirst, nil
}

// parseClockTimes reads a date that ends with its year by the given layout.
func parseClockTimes(cells []cell, yearLast string) ([]float64, error) {
	var layouts []string
	for _, date := range []string{"2006-1-2", yearLast, "2 Jan 2006"} {
		for _, clock := range []string{" 15:04:05", " 15:04:05Z07:00", " 15:04:05Z0700", " 15:04:05 MST", " 15:04", " 3:04:05 PM", " 3:04 PM", ""} {
			layouts = append(layouts, date+clock)
		}
	}
	seconds := make([]float64, len(cells))
	var midnights float64
	for i, c := range cells {
		if s, ok := parseClock(c.text); ok {
			if i > 0 && s+midnights*day < seconds[i-1]-day/2 {
				midnights++
			}
			seconds[i] = s + midnights*day
		} else if d, err := time.ParseDuration(strings.ReplaceAll(c.text, " ", "")); err == nil {
			seconds[i] = d.Seconds()
		} else if t, ok := parseDate(c.text, layouts); ok {
			seconds[i] = float64(t.UnixMicro()) / 1e6
		} else {
			return nil, c.errorf("is not a time: write seconds, or a date as in 2006-01-02 15:04:05")
		}
	}
	return seconds, nil
}

func parseNumericTimes(cells []cell, heading string, delimiter rune) ([]float64, error) {
	seconds, err := parseNumbers(cells, delimiter)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(seconds, func(s float64) bool { return math.IsNaN(s) || math.IsInf(s, 0) }); i >= 0 {
		return nil, cells[i].errorf("is not a time")
	}
	scale, named := 1.0, false
	for math.Abs(seconds[0])*scale > 1e11 { // Unix time in milliseconds or finer
		scale /= 1000
	}
	units := map[string]float64{
		"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "milliseconds": 1e-3, "s": 1, "sec": 1, "secs": 1, "seconds": 1,
		"min": 60, "minutes": 60, "h": 3600, "hours": 3600, "days": day,
	}
	for _, word := range strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if unit, ok := units[word]; ok {
			scale, named = unit, true
		}
	}
	// A spreadsheet counts days from 1900; these are the years 2000 to 2099. Seconds
	// in that range are told from them by steps of about one or more.
	first, last := slices.Min(seconds), slices.Max(seconds)
	if !named && first >= 36526 && last < 73051 && (last-first) < 0.9*float64(len(seconds)-1) {
		return nil, cells[0].errorf("may be a spreadsheet's date: put %q or %q in the column's heading", "days", "seconds")
	}
	for i := range seconds {
		seconds[i] *= scale
	}
	return seconds, nil
}

// parseDate moves the layout that fits to the front, for the next row.
func parseDate(text string, layouts []string) (time.Time, bool) {
	if end := strings.IndexAny(text, " T"); end > 0 {
		text = strings.ReplaceAll(text[:end], ".", "-") + " " + text[end+1:]
	}
	text = strings.ReplaceAll(text, "/", "-")
	for i, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			layouts[0], layouts[i] = layout, layouts[0]
			return t, true
		}
	}
	return time.Time{}, false
}

// parseClock reads hours:minutes:seconds, or hours:minutes.
func parseClock(text string) (seconds float64, ok bool) {
	parts := strings.Split(text, ":")
	for i, part := range parts {
		n, err := strconv.ParseFloat(part, 64)
		if err != nil || !(n >= 0 && n < 1e9) {
			return 0, false
		}
		seconds += n * math.Pow(60, float64(2-i))
	}
	return seconds, len(parts) == 2 || len(parts) == 3
}
