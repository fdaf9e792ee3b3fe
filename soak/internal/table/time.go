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
	seconds := make([]float64, len(cells))
	if first := cells[len(cells)/2].text; !strings.ContainsAny(first, ":/hms") && strings.Count(first, "-") < 2 {
		return parseNumericTimes(cells, heading, delimiter)
	}
	var midnights float64
	for i, c := range cells {
		if t, ok := parseDate(c.text); ok {
			seconds[i] = float64(t.UnixMicro()) / 1e6
		} else if d, err := time.ParseDuration(strings.ReplaceAll(c.text, " ", "")); err == nil {
			seconds[i] = d.Seconds()
		} else if s, ok := parseClock(c.text); ok {
			if i > 0 && s+midnights*day < seconds[i-1]-day/2 {
				midnights++
			}
			seconds[i] = s + midnights*day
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
	scale := 1.0
	for math.Abs(seconds[0])*scale > 1e11 { // Unix time in milliseconds or finer
		scale /= 1000
	}
	units := map[string]float64{"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "milliseconds": 1e-3, "min": 60, "minutes": 60, "h": 3600, "hours": 3600, "days": day}
	for _, word := range strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if unit, ok := units[word]; ok {
			scale = unit
		}
	}
	for i := range seconds {
		seconds[i] *= scale
	}
	return seconds, nil
}

// parseDate takes only dates that start with the year: 01/02/2006 is two different days.
func parseDate(text string) (time.Time, bool) {
	text = strings.ReplaceAll(text, "/", "-")
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == 'T' {
		text = strings.Replace(text, "T", " ", 1)
	}
	for _, layout := range []string{"2006-01-02 15:04:05Z07:00", time.DateTime, "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05 MST", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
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
