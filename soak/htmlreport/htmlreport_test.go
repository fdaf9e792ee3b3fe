package htmlreport_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/htmlreport"
	"github.com/millrace/millrace/soak/soaktest"
)

// worker returns the report of a day with a warm-up, a limit and a gap.
func worker(t *testing.T, name, site string, leak float64) soak.Report {
	t.Helper()
	report, _ := soaktest.Simulate(t, soak.Options{Name: name, Every: 10 * time.Minute, Probes: []soak.Probe{&soaktest.Script{
		Metric: soak.Metric{Name: "heap", Unit: soak.Bytes, Limits: soak.Limits{Max: 2 << 30}},
		Parts:  map[string]soaktest.Curve{"cache": soaktest.Fill(1<<30, 3*time.Hour), site: soaktest.Leak(leak)},
		Faults: []soaktest.Fault{{From: 6 * time.Hour, To: 7 * time.Hour, Err: errors.New("busy")}},
	}}})
	return report
}

func draw(t *testing.T, report soak.Report, opts htmlreport.Options) string {
	t.Helper()
	var page strings.Builder
	if err := htmlreport.Write(&page, report, opts); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func wantInOrder(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		var found bool
		if _, page, found = strings.Cut(page, part); !found {
			t.Fatalf("no %q in its place", part)
		}
	}
}

func TestSixteenWorkersShowTheirFailuresFirst(t *testing.T) {
	var report soak.Report
	for i := range 16 {
		report = soak.Merge(report, worker(t, fmt.Sprint("worker ", i), "main.load", map[int]float64{11: 20 << 20, 13: 20 << 20}[i]))
	}
	page := draw(t, report, htmlreport.Options{Title: "Nightly"})
	wantInOrder(t, page, "<title>Failed: Nightly", "failed: 2 of 16", "worker 11: heap", "is growing by 20.0 MiB an hour", "main.load",
		`class="warm"`, `class="gap"`, `class="limit"`, "limit 2.00 GiB", `class="samples"`, `class="trend"`,
		"Also in worker 13", "<table>", "worker 0", "worker 9", "worker 10")
	if charts := strings.Count(page, "<svg"); charts != 2+16*2 {
		t.Errorf("%d charts", charts)
	}
	for _, link := range regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		if id, inside := strings.CutPrefix(link[1], "#"); link[1] != "data:," && (!inside || !strings.Contains(page, `id="`+id+`"`)) {
			t.Errorf("%s leads out of the page", link[0])
		}
	}
}

func TestTheTrendLiesOnTheSamples(t *testing.T) {
	s := soak.Series{Metric: soak.Metric{Name: "line"}}
	for i := range 101 {
		s.Points = append(s.Points, soak.Point{Time: time.Duration(i) * time.Second, Value: float64(i)})
	}
	s.Finding = soak.Judge(s)
	page := draw(t, soak.Report{Subjects: []soak.Subject{{Series: []soak.Series{s}}}}, htmlreport.Options{})
	var x0, y0, x1, y1, x2, y2 float64
	_, samples, _ := strings.Cut(page, `class="samples" d="`)
	_, trend, _ := strings.Cut(page, `class="trend" d="`)
	_, err1 := fmt.Sscanf(samples, "M%f %fl", &x0, &y0)
	_, err2 := fmt.Sscanf(trend, "M%f %fL%f %f", &x1, &y1, &x2, &y2)
	if err := errors.Join(err1, err2); err != nil || x1 >= x2 || y2 >= y1 || math.Abs((y1-y0)/(x1-x0)-(y2-y0)/(x2-x0)) > 0.01 {
		t.Errorf("samples from %v,%v; trend from %v,%v to %v,%v; %v", x0, y0, x1, y1, x2, y2, err)
	}
}

func TestEveryNameStaysText(t *testing.T) {
	const text = `"><script>alert(1)</script>`
	report := worker(t, text, text, 20<<20)
	s := &report.Subjects[0]
	s.Host, s.Unavailable, s.Restarts = text, []string{text}, []soak.Restart{{Reason: text}}
	s.Failures = []soak.Failure{{Verdict: text, Reason: text, Dump: text}}
	s.Series[0].Name, s.Series[0].About, s.Series[0].Unit = text, text, text
	page := draw(t, report, htmlreport.Options{Title: text, Regressions: []soak.Regression{{Subject: text}}})
	if strings.Contains(page, "<script") || !strings.Contains(page, "&lt;script&gt;") {
		t.Error(page)
	}
}

func TestOddReportsAreDrawn(t *testing.T) {
	series := func(values ...float64) (s soak.Series) {
		for i, v := range values {
			s.Points = append(s.Points, soak.Point{Time: time.Duration(i), Value: v})
		}
		return s
	}
	odd := soak.Subject{Series: []soak.Series{series(), series(0), series(-5, -5), series(math.NaN(), 1e99, -1e99), series(1e-300, 2e-300)}}
	for _, report := range []soak.Report{{}, {Subjects: []soak.Subject{odd}}} {
		page := draw(t, report, htmlreport.Options{})
		wantInOrder(t, page, "<title>Failed", "</html>")
		if far := regexp.MustCompile(`(?: d| x| y)="[^"]*(\d{4}|NaN)`).FindString(page); far != "" {
			t.Errorf("%s is off the chart", far)
		}
	}
}

func TestARegressionFailsThePage(t *testing.T) {
	report := worker(t, "worker", "none", 0)
	wantInOrder(t, draw(t, report, htmlreport.Options{}), "<title>Passed")
	worse := []soak.Regression{{Subject: "worker", Series: "heap", Reason: "settles higher"}}
	wantInOrder(t, draw(t, report, htmlreport.Options{Regressions: worse}), "<title>Failed", "worker: heap settles higher")
}

func TestSaveWritesEveryForm(t *testing.T) {
	dir, want := filepath.Join(t.TempDir(), "é", "new out"), worker(t, "worker", "main.load", 20<<20)
	if err := errors.Join(htmlreport.Save(dir, soak.Report{}, htmlreport.Options{}), htmlreport.Save(dir, want, htmlreport.Options{})); err != nil {
		t.Fatal(err)
	}
	var got soak.Report
	data, _ := os.ReadFile(filepath.Join(dir, "report.json"))
	if err := json.Unmarshal(data, &got); err != nil || got.String() != want.String() {
		t.Errorf("%v: %s", err, got)
	}
	for name, start := range map[string]string{"report.html": "<!doctype", "report.xml": "<?xml", "report.csv": "subject,"} {
		if data, _ := os.ReadFile(filepath.Join(dir, name)); !strings.HasPrefix(string(data), start) || !strings.Contains(string(data), "heap") {
			t.Errorf("%s holds %.80q", name, data)
		}
	}
}

func ExampleWrite() {
	heap := soak.Series{Metric: soak.Metric{Name: "heap"}, Finding: soak.Finding{Verdict: soak.Stable}}
	report := soak.Report{Subjects: []soak.Subject{{Name: "trainer", Series: []soak.Series{heap}}}}

	var page strings.Builder
	if err := htmlreport.Write(&page, report, htmlreport.Options{Title: "Nightly ingest"}); err != nil {
		panic(err)
	}
	fmt.Println(regexp.MustCompile("<title>.*").FindString(page.String()))
	// Output: <title>Passed: Nightly ingest</title>
}
