package soak_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/soak"
)

func TestASeriesReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := []soak.Point{{Value: 1000.5}, {Time: time.Minute, Value: 1100}, {Time: 2 * time.Minute, Value: 1200}}
	const clean = "seconds,bytes\n0,1000.5\n60,1100\n120,1200\n"
	timed := func(heading, a, b, c string) string {
		return fmt.Sprintf("%s,value\n%s,1000.5\n%s,1100\n%s,1200\n", heading, a, b, c)
	}
	for name, text := range map[string]string{
		"clean":          clean,
		"no heading":     "0,1000.5\n60,1100\n120,1200",
		"Windows":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":         "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"titles":         "Memory of worker 3\n\n# exported\n" + clean + ",\n\n",
		"pasted":         "```\n" + clean + "```\n",
		"semicolons":     "Zeit;Wert\n0;1.000,5\n60;1.100\n120;1.200\n",
		"tabs":           "t\tv\n0\t1,000.5\n60\t1,100\n120\t1,200\n",
		"spaces":         "  0   1000.5\n 60   1100\n120   1200\n",
		"quoted":         "\"t\",\"v\"\n\"0\",\"1,000.5\"\n\"60\",\"1,100\"\n\"120\",\"1.2e3\"\n",
		"an index":       ",time,rss\n0,0,1000.5\n1,60,1100\n2,120,1200\n",
		"time last":      "rss,time\n1000.5,0\n1100,60\n1200,120\n",
		"newest first":   "t,v\n120,1200\n60,1100\n0,1000.5\n",
		"joined files":   "t,v\n0,1000.5\nt,v\n60,1100\n120,1200\n",
		"minutes":        timed("time (min)", "5", "6", "7"),
		"Unix ms":        timed("ts", "1800000000000", "1800000060000", "1800000120000"),
		"RFC 3339":       timed("time", "2027-01-04T23:59:00Z", "2027-01-05T01:00:00+01:00", "2027-01-05T00:01:00.000Z"),
		"midnight":       timed("time", "23:59:00", "00:00:00", "00:01:00"),
		"durations":      timed("time", "0s", "1m", "2m0s"),
		"day first":      timed("time", "31/01/2027 23:59", "01/02/2027 00:00", "01/02/2027 00:01"),
		"month first":    timed("time", "1/31/2027 11:59 PM", "2/1/2027 12:00 AM", "2/1/2027 12:01 AM"),
		"within one day": timed("time", "01/02/2027 10:00", "01/02/2027 10:01", "01/02/2027 10:02"),
		"dotted dates":   timed("time", "01.02.2027 23:59:00", "02.02.2027 00:00:00", "02.02.2027 00:01:00"),
		"named months":   timed("time", "4 Jan 2027 23:59", "5 Jan 2027 00:00", "5 Jan 2027 00:01"),
	} {
		if s, err := soak.ReadCSV(strings.NewReader(text)); err != nil || !slices.Equal(s.Points, want) {
			t.Errorf("%s: %v, %v", name, s.Points, err)
		}
	}
}

func TestSizesAreBytesAndMissingValuesAreGaps(t *testing.T) {
	s := must(soak.ReadCSV(strings.NewReader("t,rss\n0,#N/A\n1,900 KiB\n2,\n3,NaN\n4,1.5 MiB\n")))
	want := []soak.Point{{Time: time.Second, Value: 900 << 10}, {Time: 4 * time.Second, Value: 1.5 * mib}}
	if !slices.Equal(s.Points, want) || len(s.Gaps) != 2 || s.Gaps[1].From != 2*time.Second || s.Gaps[1].Missed != 2 || s.Name != "rss" {
		t.Errorf("%+v", s)
	}
}

func TestWhatCouldBeMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "no row has a time",
		"t,v\n":                           "no row has a time",
		"t,v\n0,about 5\n1,6\n":           `line 2: "about 5" is not a number`,
		"t,v\n,5\n1,6\n":                  `line 2: "" is not a time`,
		"t,v\n0,5\n1,6\nTotal,11\n":       `line 4: "Total" is not a number`,
		"t,v\n0,1,234\n1,1,240\n":         "line 2 has 3 fields under 2 headings",
		"t;v\n0;1,234\n1;1,240\n":         "may be a fraction or thousands",
		"t;v\n0;1,5\n1;1.5\n":             "decimal mark",
		"t,v\n0,1\n1,2\n0,3\n1,4\n":       "the times start again",
		"t,v\n46391.93,1\n46391.94,2\n":   "may be a spreadsheet's date",
		"t,v\n46391,1\n46391.5,2\n":       "may be a spreadsheet's date",
		"t,v\n1/2/2027,1\n2/2/2027,2\n":   `line 3: "2/2/2027" may start with the day or the month`,
		"size,v\n1,1\n50000000000000,2\n": "span centuries",
	} {
		_, err := soak.ReadCSV(strings.NewReader(text))
		wantText(t, err, want)
	}
}

func FuzzReadCSV(f *testing.F) {
	f.Add("t,v\n0,1\n1,2\n")
	f.Add("Zeit;Wert\n1.2.2027 10:00;1,5\n")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := soak.ReadCSV(strings.NewReader(text)); err == nil && soak.Judge(s).Verdict == "" {
			t.Error("no verdict")
		}
	})
}
