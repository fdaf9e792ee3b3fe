package soaktest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

// A recorder is a test that notes its failure and its log.
type recorder struct {
	testing.TB
	failure, log string
}

func (r *recorder) Error(args ...any)               { r.failure += fmt.Sprint(args...) }
func (r *recorder) Logf(format string, args ...any) { r.log += fmt.Sprintf(format, args...) }

func TestRunFailsTheTestOnlyIfTheSoakFails(t *testing.T) {
	for leak, want := range map[int64]string{0: "", 1: "soak: failed: " + t.Name() + ": open is growing"} {
		var open atomic.Int64
		test := &recorder{TB: t}
		report := soaktest.Run(test, func(context.Context, int) error { open.Add(leak); return nil }, soak.Options{
			OnlyProbes: true, Skip: []string{"iteration_time"},
			Probes: []soak.Probe{soak.Gauge(soak.Metric{Name: "open"}, func() float64 { return float64(open.Load()) })},
		})
		if !strings.HasPrefix(test.failure, want) || (test.failure == "") != (want == "") {
			t.Errorf("the test failed with %q, want %q", test.failure, want)
		}
		if report.Subjects[0].Iterations != 200 || !strings.Contains(test.log, report.String()) {
			t.Errorf("the log is %q", test.log)
		}
	}
}

func TestADayLongLeakUnderACacheAndGarbage(t *testing.T) {
	heap := &soaktest.Script{
		Metric: soak.Metric{Name: "heap", Unit: soak.Bytes},
		Parts: map[string]soaktest.Curve{
			"cache":   soaktest.Fill(2<<30, 3*time.Hour),
			"garbage": soaktest.Sawtooth(64<<20, 7*time.Minute),
			"leak":    soaktest.Leak(50 << 20),
		},
	}
	report, err := soaktest.Simulate(t, soak.Options{Duration: 24 * time.Hour, Probes: []soak.Probe{heap}})
	if !errors.Is(err, soak.ErrFailed) || !strings.HasSuffix(err.Error(), "most of all leak") {
		t.Errorf("%v\n%s", err, report)
	}
	series, _ := report.Subjects[0].Lookup("heap")
	if rate := series.Finding.Trend.PerHour.Value; math.Abs(rate/(50<<20)-1) > 0.02 || report.Subjects[0].Elapsed != 24*time.Hour {
		t.Error(report)
	}
}

func TestScriptsAndGaugesKeepThePromisesOfAProbe(t *testing.T) {
	soaktest.TestProbe(t, &soaktest.Script{Metric: soak.Metric{Name: "heap"}, Parts: map[string]soaktest.Curve{"all": soaktest.Level(1)}})
	soaktest.TestProbe(t, soak.Gauge(soak.Metric{Name: "queue"}, func() float64 { return 1 }))
}

func ExampleCurve() {
	for _, curve := range []soaktest.Curve{
		soaktest.Level(5), soaktest.Leak(10), soaktest.Fill(8, 2*time.Hour), soaktest.Sawtooth(8, 2*time.Hour), soaktest.Step(3, 2*time.Hour),
	} {
		fmt.Println(curve(time.Hour), curve(2*time.Hour), curve(3*time.Hour))
	}
	// Output:
	// 5 5 5
	// 10 20 30
	// 4 8 8
	// 4 0 4
	// 0 3 3
}
