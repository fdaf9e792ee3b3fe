// Package table reads a column of times and a column of values from delimited
// text, as monitoring tools and spreadsheets export it.
package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limit is the most text that is read: some ten million rows.
const Limit = 256 << 20

// A Table is two columns.
type Table struct {
	Heading string    // of the values; "" if there is none
	Seconds []float64 // from any origin, in the order of the rows
	Values  []float64 // NaN where a value is missing
}

// A cell is a field's text and where it stands.
type cell struct {
	text string
	line int
}

func (c cell) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %.40q %s", c.line, c.text, fmt.Sprintf(format, args...))
}

// Read passes over titles, comments, empty rows and repeated headings. The time
// is the column whose heading says so, or else the first; the value is the next that holds numbers.
func Read(r io.Reader) (Table, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), Limit+1))
	if err != nil {
		return Table{}, err
	}
	if len(data) > Limit {
		return Table{}, fmt.Errorf("it is longer than %d MiB", Limit>>20)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.LazyQuotes = delimiter(text), -1, true
	rows.TrimLeadingSpace = rows.Comma != '\t'

	heading, times, values, err := columns(rows)
	if err != nil {
		return Table{}, err
	}
	t := Table{Heading: heading[1]}
	if t.Seconds, err = parseTimes(times, heading[0], rows.Comma); err != nil {
		return Table{}, err
	}
	t.Values, err = parseNumbers(values, rows.Comma)
	return t, err
}

// delimiter looks at the middle of the text, away from titles and notes.
func delimiter(text string) rune {
	start := strings.LastIndexByte(text[:len(text)/2], '\n') + 1
	lines := strings.SplitN(text[start:], "\n", 10)
	lines = slices.DeleteFunc(lines[:min(9, len(lines))], func(line string) bool { return strings.TrimSpace(line) == "" })
	for _, d := range "\t;|," {
		with := 0
		for _, line := range lines {
			if strings.ContainsRune(strings.TrimSpace(line), d) {
				with++
			}
		}
		if 2*with >= max(1, len(lines)) {
			return d
		}
	}
	return ' '
}

// A row is the fields of a line, trimmed.
type row struct {
	fields []string
	line   int
}

// columns returns the cells of the two columns, and their headings.
func columns(rows *csv.Reader) (headings [2]string, times, values []cell, err error) {
	var heading []string
	var pending []row // under the heading, until one shows where the columns are
	timeAt, valueAt := -1, -1
	for {
		fields, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF) && len(times) == 0:
			return headings, nil, nil, errors.New("no row has a time and then a number")
		case errors.Is(err, io.EOF):
			return headings, times, values, nil
		case err != nil:
			return headings, nil, nil, err
		}
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		if strings.Join(fields, "") == "" || comment(fields[0]) || slices.Equal(fields, heading) {
			continue
		}
		line, _ := rows.FieldPos(0)
		pending = append(pending, row{fields, line})
		if timeAt < 0 {
			timeAt, valueAt = choose(heading, fields)
			headings = [2]string{field(heading, timeAt), field(heading, valueAt)}
		}
		switch {
		case timeAt >= 0:
		case !slices.ContainsFunc(fields, numeric):
			heading, pending = fields, nil
			continue
		case len(heading) < 2:
			pending = nil // a title
			continue
		default:
			continue
		}
		for _, r := range pending {
			if len(heading) > 1 && len(r.fields) > len(heading) && strings.Join(r.fields[len(heading):], "") != "" {
				return headings, nil, nil, fmt.Errorf("line %d has %d fields under %d headings: quote numbers that hold %q", r.line, len(r.fields), len(heading), rows.Comma)
			}
			times, values = append(times, cell{field(r.fields, timeAt), r.line}), append(values, cell{field(r.fields, valueAt), r.line})
		}
		pending = pending[:0]
	}
}

func field(fields []string, i int) string {
	if i >= 0 && i < len(fields) {
		return fields[i]
	}
	return ""
}

// comment knows a spreadsheet's "#N/A" from a remark, and passes over the fence of pasted text.
func comment(text string) bool {
	return strings.HasPrefix(text, "```") || strings.HasPrefix(text, "#") && !missing(text)
}

func numeric(text string) bool {
	digits := strings.TrimLeft(text, "+-−.'")
	return digits != "" && digits[0] >= '0' && digits[0] <= '9'
}

// choose picks the columns, given a row that may be the first of the data. It returns -1 if it is not.
func choose(heading, fields []string) (timeAt, valueAt int) {
	var candidates []int
	for i, text := range fields {
		index := i == 0 && len(heading) > 2 && heading[0] == "" // as pandas and R write
		if numeric(text) && !index {
			candidates = append(candidates, i)
		}
	}
	if len(candidates) < 2 {
		return -1, -1
	}
	timeHeading := regexp.MustCompile(`(?i)^(t|ts|time|timestamp|date|datetime|elapsed|seconds?|secs?|minutes?|hours?)($|[^a-z])`)
	at := max(0, slices.IndexFunc(candidates, func(i int) bool { return timeHeading.MatchString(field(heading, i)) }))
	next := (at + 1) % len(candidates)
	if strings.Contains(fields[candidates[next]], ":") { // a date column, then a time of day
		return candidates[next], candidates[(next+1)%len(candidates)]
	}
	return candidates[at], candidates[next]
}
