package soak_test

import (
	"bytes"
	"encoding/csv"
	"encoding/gob"
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

// simulate returns the report of a day in which "heap" is the sum of the curves.
func simulate(t *testing.T, name string, curves ...soaktest.Curve) soak.Report {
	t.Helper()
	report, _ := soaktest.Simulate(t, soak.Options{Name: name, Every: 10 * time.Minute, Probes: []soak.Probe{script("heap", curves...)}})
	return report
}

// The fixture has a value in every field.
func fixtureReport(t *testing.T) (report soak.Report) {
	t.Helper()
	check(t, json.Unmarshal(must(os.ReadFile("testdata/v1.json")), &report))
	return report
}

func TestAReportOfVersion1OpensAndIsWrittenAlike(t *testing.T) {
	report := fixtureReport(t)
	s := wantSeries(t, report, "heap", soak.Growing)
	if report.Subjects[0].Restarts[0].Time != 90*time.Second || s.Gaps[0].To != 2*time.Minute || s.Finding.TimeLeft != time.Hour ||
		s.Finding.Trend.From != 5*time.Minute || s.Points[1] != (soak.Point{Time: 1500 * time.Millisecond, Iteration: 1, Value: 2048}) {
		t.Errorf("%+v", report)
	}
	var want bytes.Buffer
	check(t, json.Compact(&want, must(os.ReadFile("testdata/v1.json"))))
	if got := string(must(json.Marshal(report))); got != want.String() {
		t.Errorf("got  %s\nwant %s", got, &want)
	}
}

func TestWhatIsNoReportOfOursIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 2, "subjects": {}}`: "of version 2, and this program reads up to version 1",
		`{"rows": 5}`:                    "not a report",
		`[1]`:                            "reading a report",
	} {
		wantText(t, json.Unmarshal([]byte(text), new(soak.Report)), want)
	}
}

func TestAReportSurvivesEveryEncoding(t *testing.T) {
	want := soak.Merge(fixtureReport(t), simulate(t, "leaky", soaktest.Level(mib), soaktest.Leak(mib)))
	var viaJSON, viaGob soak.Report
	check(t, json.Unmarshal(must(json.Marshal(want)), &viaJSON))
	var stream bytes.Buffer
	check(t, errors.Join(gob.NewEncoder(&stream).Encode(want), gob.NewDecoder(&stream).Decode(&viaGob)))
	results := must(codec.For[soak.Report]())
	for name, got := range map[string]soak.Report{"JSON": viaJSON, "gob": viaGob, "a task's result": must(results.Unmarshal(must(results.Marshal(want))))} {
		if !bytes.Equal(must(json.Marshal(got)), must(json.Marshal(want))) {
			t.Errorf("%s gives\n%s", name, got)
		}
	}
}

func TestMergeIsAssociative(t *testing.T) {
	subject := rapid.Custom(func(t *rapid.T) soak.Subject {
		return soak.Subject{Name: rapid.StringMatching(`[ab]?[019]{0,2}`).Draw(t, "name"), Iterations: rapid.Int().Draw(t, "mark")}
	})
	rapid.Check(t, func(t *rapid.T) {
		draw := func() soak.Report { return soak.Report{Subjects: rapid.SliceOfN(subject, 1, 4).Draw(t, "subjects")} }
		a, b, c := draw(), draw(), draw()
		left, right := soak.Merge(soak.Merge(a, b), c), soak.Merge(a, soak.Merge(b, soak.Report{}, c))
		if !reflect.DeepEqual(left, right) || len(left.Subjects) != len(a.Subjects)+len(b.Subjects)+len(c.Subjects) {
			t.Fatalf("%v\n%v", left.Subjects, right.Subjects)
		}
	})
}

func TestOneFailedSubjectFailsAllAndComesFirst(t *testing.T) {
	report := soak.Merge(simulate(t, "a", soaktest.Level(mib)), simulate(t, "z", soaktest.Level(mib), soaktest.Leak(mib)))
	wantText(t, report.Err(), "soak: failed: z: heap is growing by 1.00 MiB an hour", "most of all part 1")
	if text := report.String(); !strings.HasPrefix(text, "FAIL z: growing") || !strings.HasSuffix(text, "FAIL: 1 of 2 subjects\n") {
		t.Error(text)
	}
	if twice := soak.Merge(report, report).String(); strings.Count(twice, "is growing") != 2 || strings.Count(twice, "part 1") != 1 {
		t.Errorf("a cause that workers share is not told once:\n%s", twice)
	}
	for _, empty := range []soak.Report{{}, {Subjects: []soak.Subject{{Name: "idle"}}}} {
		var junit bytes.Buffer
		check(t, empty.WriteJUnit(&junit))
		wantText(t, &junit, `failures="1"`)
		if !errors.Is(empty.Err(), soak.ErrFailed) {
			t.Errorf("%+v passes", empty)
		}
	}
}

func TestNamesStayTextInEveryForm(t *testing.T) {
	const name = "=SUM(1,2) <b>\"\x1b[2J"
	report := simulate(t, name, soaktest.Level(mib), soaktest.Leak(mib))
	if strings.Contains(report.String()+report.Err().Error(), "\x1b") {
		t.Error("an escape reaches the terminal")
	}

	var out bytes.Buffer
	check(t, report.WriteCSV(&out))
	rows := must(csv.NewReader(&out).ReadAll())
	points := len(report.Subjects[0].Series[0].Points) + len(report.Subjects[0].Series[1].Points)
	if !slices.Equal(rows[1], []string{"'" + name, "heap", "bytes", "0", "0", "1048576"}) || len(rows) != 1+points {
		t.Errorf("%d rows for %d points, from %q", len(rows), points, rows[1])
	}

	check(t, report.WriteJUnit(&out))
	var junit struct {
		Tests    int      `xml:"tests,attr"`
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	check(t, xml.Unmarshal(out.Bytes(), &junit))
	if junit.Tests != 3 || len(junit.Failures) != 1 {
		t.Fatal(&out)
	}
	wantText(t, junit.Failures[0], "heap is growing", "part 1")
}

func TestCompareFindsWhatIsWorseThanTheBaseline(t *testing.T) {
	level := soaktest.Level(100 * mib)
	baseline := simulate(t, "v1", level)
	hung := simulate(t, "v2", level)
	hung.Subjects[0].Failures = []soak.Failure{{Verdict: soak.OverLimit, Reason: "it hangs"}}
	blind := simulate(t, "v2", level)
	blind.Subjects[0].Series = blind.Subjects[0].Series[1:]
	for want, current := range map[string]soak.Report{
		"": simulate(t, "v2", level, soaktest.Level(8*mib)),
		"v2: heap settles at 120 MiB, up from 100 MiB": simulate(t, "v2", level, soaktest.Level(20*mib)),
		"v2: heap peaks at":                            simulate(t, "v2", level, soaktest.Sawtooth(80*mib, time.Hour)),
		"v2: heap was stable, and is growing":          simulate(t, "v2", level, soaktest.Leak(mib/4)),
		"v2 fails now: it hangs":                       hung,
		"v2: heap is in the baseline, and missing now": blind,
		"v1 is in the baseline, and missing now":       soak.Merge(hung, blind),
	} {
		found := soak.Compare(baseline, current, soak.CompareOptions{})
		if len(found) != min(1, len(want)) {
			t.Errorf("got %v, want %q", found, want)
		}
		wantText(t, found, want)
	}
	if found := soak.Compare(baseline, simulate(t, "v2", level, soaktest.Level(8*mib)), soak.CompareOptions{Tolerance: 0.05}); len(found) != 1 {
		t.Errorf("with a tolerance of 5%%: %v", found)
	}
}
