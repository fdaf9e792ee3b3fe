package stats_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/stats"
)

func TestPercentileIsTheNearestRank(t *testing.T) {
	values := []int{15, 20, 35, 40, 50}
	for p, want := range map[float64]int{0: 15, 5: 15, 30: 20, 40: 20, 50: 35, 99: 50, 100: 50} {
		if got := stats.Percentile(values, p); got != want {
			t.Errorf("percentile %v = %d, want %d", p, got, want)
		}
	}
	if got := stats.Percentile([]int(nil), 50); got != 0 {
		t.Errorf("median of nothing = %d, want 0", got)
	}
}

func TestHistogramIsWithinASixteenthOfExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h stats.Histogram
		var all []time.Duration
		for _, n := range rapid.SliceOf(rapid.Int64Min(0)).Draw(t, "values") {
			h.Add(time.Duration(n))
			all = append(all, time.Duration(n))
		}
		slices.Sort(all)
		for _, p := range []float64{0, 50, 90, 99, 100} {
			got, want := h.Percentile(p), stats.Percentile(all, p)
			if got < want || got-want > want/16 || (p == 100 && got != want) {
				t.Fatalf("percentile %v = %d, want %d", p, got, want)
			}
		}
	})
}
