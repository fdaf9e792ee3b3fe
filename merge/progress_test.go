package merge_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

func TestProgressGivesRateAndTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []merge.Progress
		_, err := merge.Fold(t.Context(), merge.Range(0, 100), 0, func(a, b int) (int, error) {
			time.Sleep(499 * time.Millisecond)
			return a + b, nil
		}, merge.Options{Progress: func(p merge.Progress) { reports = append(reports, p) }})
		if err != nil || len(reports) != 50 {
			t.Fatalf("%d reports, %v", len(reports), err)
		}
		for i, want := range map[int]string{9: "20 of 100 items, 800 B, 2.0/s, 40s left", 49: "100 of 100 items, 800 B, 2.0/s"} {
			if got := reports[i].String(); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestStallNamesWhatIsAwaited(t *testing.T) {
	for _, stage := range []string{"input", "map", "merge"} {
		synctest.Test(t, func(t *testing.T) {
			in := mergetest.NewInput(upTo(1000)...)
			if stage == "input" {
				time.AfterFunc(time.Minute, in.Stall(700))
			}
			var log bytes.Buffer
			var stalls []string
			opts := merge.Options{Logger: slog.New(slog.NewTextHandler(&log, nil)), Progress: func(p merge.Progress) {
				if p.Stall != nil {
					stalls = append(stalls, p.Stall.String())
				}
			}}
			pause := func(where string, i int) {
				if where == stage && i == 700 {
					time.Sleep(time.Minute)
				}
			}
			for i, err := range merge.Map(t.Context(), in, func(_ context.Context, i int) (int, error) { pause("map", i); return i, nil }, opts) {
				if pause("merge", i); err != nil {
					t.Fatal(err)
				}
			}
			if want := "waiting 10s for item 700 (" + stage + ")"; len(stalls) < 49 || stalls[0] != want {
				t.Errorf("got %q, want first %q", stalls, want)
			}
			if n := strings.Count(log.String(), `item="item 700" stage=`+stage); n != 3 {
				t.Errorf("want warnings at 10, 20 and 40 s; got\n%s", &log)
			}
		})
	}
}

func measured[T any](t *testing.T, v T) (bytes int64) {
	t.Helper()
	_, err := merge.Fold(t.Context(), merge.Slice([]T{v}), 0, func(int, T) (int, error) { return 0, nil },
		merge.Options{Progress: func(p merge.Progress) { bytes = p.Bytes }})
	if err != nil {
		t.Fatal(err)
	}
	return bytes
}

func TestSizeFollowsWhatAValueHolds(t *testing.T) {
	const mib = 1 << 20
	type link struct {
		next *link
		data [1016]byte
	}
	type guarded struct {
		sync.Mutex
		data []byte
	}
	ring := &link{data: [1016]byte{1}}
	last := ring
	for range 1023 {
		last = &link{next: last}
	}
	ring.next = last
	big := make([]byte, mib)
	for name, c := range map[string]struct{ got, want int64 }{
		"string":     {measured(t, string(big)), mib},
		"floats":     {measured(t, [][]float64{make([]float64, mib/8)}), mib},
		"unexported": {measured(t, bytes.NewBuffer(big)), mib},
		"interface":  {measured(t, map[string]any{"a": big, "b": nil, "c": time.Now()}), mib},
		"cycle":      {measured(t, ring), mib},
		"sizer":      {measured(t, []*block{{}, nil, {}}), 2 * mib},
		"small view": {measured(t, big[:8]), 0},
		"shared":     {measured(t, &guarded{data: big}), 0},
	} {
		if c.got < c.want || c.got > c.want+mib/50 {
			t.Errorf("%s: measured %d bytes, want about %d", name, c.got, c.want)
		}
	}
}
