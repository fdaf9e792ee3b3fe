package soak_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/soak"
)

// epochs returns a series with a value for each of n epochs of a minute.
func epochs(n int, limits soak.Limits, value func(i float64) float64) soak.Series {
	s := soak.Series{Metric: soak.Metric{Name: "gauge", Limits: limits}}
	for i := range n {
		s.Points = append(s.Points, soak.Point{Time: time.Duration(i) * time.Minute, Iteration: i, Value: value(float64(i))})
	}
	return s
}

func when(condition bool, value float64) float64 {
	if condition {
		return value
	}
	return 0
}

func TestFiftyEpochsTellALeakFromWhatHidesIt(t *testing.T) {
	for name, c := range map[string]struct {
		curve func(i float64) float64
		want  soak.Verdict
	}{
		"flat":      {func(float64) float64 { return 0 }, soak.Stable},
		"warm-up":   {func(i float64) float64 { return 900 * (1 - math.Exp(-i/4)) }, soak.Plateau},
		"sawtooth":  {func(i float64) float64 { return 100 * math.Mod(i, 4) }, soak.Stable},
		"cache":     {func(i float64) float64 { return 20 * min(i, 32) }, soak.Plateau},
		"step":      {func(i float64) float64 { return when(i > 36, 300) }, soak.Plateau},
		"two steps": {func(i float64) float64 { return when(i > 28, 300) + when(i > 36, 200) }, soak.Plateau},
		"spike":     {func(i float64) float64 { return when(i == 46, 2000) }, soak.Stable},
		"exit":      {func(i float64) float64 { return -250 * max(0, i-45) }, soak.Stable},
	} {
		for perEpoch, want := range map[float64]soak.Verdict{0: c.want, 10: soak.Growing} {
			f := soak.Judge(epochs(50, soak.Limits{}, func(i float64) float64 { return 1000 + c.curve(i) + perEpoch*i }))
			if f.Verdict != want {
				t.Errorf("%s with a leak of %v: %s: %s", name, perEpoch, f.Verdict, f.Reason)
			}
		}
	}
}

func TestAGrowingSeriesHasRatesAndTimeLeft(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	f := soak.Judge(epochs(200, soak.Limits{Max: 10_000}, func(i float64) float64 { return 1000 + 10*i + 5*r.NormFloat64() }))
	hour, iteration := f.Trend.PerHour, f.Trend.PerIteration
	if f.Verdict != soak.Growing || !near(hour.Value, 600) || !near(iteration.Value, 10) || !near(f.TimeLeft.Minutes(), 700) ||
		hour.Low > 600 || hour.High < 600 || iteration.Low > 10 || iteration.High < 10 {
		t.Errorf("%+v %+v", f, f.Trend)
	}
}

func TestOneMoreAnIterationIsALeakAmongThousands(t *testing.T) {
	f := soak.Judge(epochs(soak.MinSamples, soak.Limits{MinGrowth: 3}, func(i float64) float64 { return 50_000 + i }))
	if f.Verdict != soak.Growing {
		t.Error(f.Reason)
	}
}

func TestWhatIsLeftAfterEachIterationCountsThoughItIsRebuiltInTheNext(t *testing.T) {
	for perEpoch, want := range map[float64]soak.Verdict{0: soak.Stable, 10: soak.Growing} {
		s := epochs(50, soak.Limits{MinGrowth: 30}, func(i float64) float64 { return 1000 + perEpoch*i })
		for _, p := range s.Points {
			s.Points = append(s.Points, soak.Point{Time: p.Time + time.Second, Iteration: p.Iteration})
		}
		if f := soak.Judge(s); f.Verdict != want {
			t.Errorf("with a leak of %v: %s", perEpoch, f.Reason)
		}
	}
}

func TestGrowthTooSmallToCountIsNotCalledSettled(t *testing.T) {
	f := soak.Judge(epochs(100, soak.Limits{MinGrowth: 60}, func(i float64) float64 { return 10 + i }))
	if f.Verdict != soak.Stable || f.Trend.Detectable != 60 {
		t.Errorf("%+v", f)
	}
	wantText(t, f.Reason, "rises by 60 an hour", "under 60 does not count")
}

func TestTooFewSamplesSayHowManyAreNeeded(t *testing.T) {
	for _, n := range []int{0, 1, soak.MinSamples - 1} {
		f := soak.Judge(epochs(n, soak.Limits{}, func(i float64) float64 { return i }))
		if f.Verdict != soak.Inconclusive || f.Needed != soak.MinSamples {
			t.Errorf("%d samples: %+v", n, f)
		}
	}
}

func TestLimits(t *testing.T) {
	rising := func(i float64) float64 { return 1000 + 10*i }
	for name, c := range map[string]struct {
		limits soak.Limits
		guard  bool
		curve  func(float64) float64
		want   soak.Verdict
	}{
		"one sample above Max":  {soak.Limits{Max: 5}, false, func(i float64) float64 { return when(i == 3, 6) }, soak.OverLimit},
		"within MaxPerHour":     {soak.Limits{MaxPerHour: 700}, false, rising, soak.Stable},
		"above MaxPerHour":      {soak.Limits{MaxPerHour: 500}, false, rising, soak.OverLimit},
		"a guard that grows":    {soak.Limits{}, true, rising, ""},
		"a guard below Reserve": {soak.Limits{Reserve: 1001}, true, rising, soak.OverLimit},
	} {
		s := epochs(50, c.limits, c.curve)
		s.Guard = c.guard
		if f := soak.Judge(s); f.Verdict != c.want {
			t.Errorf("%s: %q: %s", name, f.Verdict, f.Reason)
		}
	}
}

func TestEachLifeIsJudgedByItself(t *testing.T) {
	for name, c := range map[string]struct {
		restarts []int
		life     func(age float64) float64
		want     soak.Verdict
	}{
		"a leak":                   {[]int{50}, func(age float64) float64 { return 10 * age }, soak.Growing},
		"a leak, then a short one": {[]int{95}, func(age float64) float64 { return 10 * age }, soak.Growing},
		"a warm-up cut off":        {[]int{75}, func(age float64) float64 { return 10 * min(age, 30) }, soak.Plateau},
		"only short lives":         {[]int{15, 30, 45, 60, 75, 90}, func(age float64) float64 { return 10 * age }, soak.Inconclusive},
	} {
		var restarts []soak.Restart
		for _, at := range c.restarts {
			restarts = append(restarts, soak.Restart{Time: time.Duration(at) * time.Minute})
		}
		var born float64
		f := soak.Judge(epochs(100, soak.Limits{}, func(i float64) float64 {
			if slices.Contains(c.restarts, int(i)) {
				born = i
			}
			return 1000 + c.life(i-born)
		}), restarts...)
		if f.Verdict != c.want {
			t.Errorf("%s: %s: %s", name, f.Verdict, f.Reason)
		}
	}
}

func TestJudgeIgnoresOrderAndNaNAndChangesNothing(t *testing.T) {
	s := epochs(60, soak.Limits{}, func(i float64) float64 { return 100 + i })
	want := soak.Judge(s)
	s.Points = append(s.Points, soak.Point{Time: time.Second, Value: math.Inf(1)})
	slices.Reverse(s.Points)
	before := slices.Clone(s.Points)
	if got := soak.Judge(s); !reflect.DeepEqual(got, want) || !slices.Equal(s.Points, before) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUnitsAreWrittenForPeople(t *testing.T) {
	for want, got := range map[string]string{
		"1.50 MiB": soak.Bytes.Format(1.5 * mib), "-512 B": soak.Bytes.Format(-512),
		"1,000": soak.Count.Format(999.7), "0.25": soak.Count.Format(0.25), "12,346 rows": soak.Unit("rows").Format(12345.6),
		"1.23ms": soak.Seconds.Format(0.001234), "2h5m": soak.Seconds.Format(7500), "7 days": soak.Seconds.Format(7 * 86400),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
