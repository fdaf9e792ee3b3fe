package merge_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

func upTo(n int) []int {
	items, _ := collect(merge.Range(0, n).From(context.Background(), 0))
	return items
}

func TestMapGivesEveryResultOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			n, opts, delay := rapid.IntRange(0, 200).Draw(t, "n"), drawOptions(t), jitter(t)
			bad := rapid.IntRange(2, 300).Draw(t, "every")
			opts.Drop = n
			in := rapid.SampledFrom([]merge.Input[int]{merge.Range(0, n), merge.Seq(slices.Values(upTo(n)))}).Draw(t, "input")
			f := func(_ context.Context, i int) (int, error) {
				if delay(i); i%bad == bad-1 {
					return 0, errBoom
				}
				return i, nil
			}
			want := slices.DeleteFunc(upTo(n), func(i int) bool { return i%bad == bad-1 })

			ordered, err1 := collect(merge.Map(t.Context(), in, f, opts))
			results, err2 := collect(merge.MapUnordered(t.Context(), in, f, opts))
			var unordered []int
			for _, r := range results {
				if unordered = append(unordered, r.Index); r.Value != r.Index {
					t.Fatalf("got %+v", r)
				}
			}
			if slices.Sort(unordered); !slices.Equal(ordered, want) || !slices.Equal(unordered, want) {
				t.Fatalf("got %v\nand %v", ordered, unordered)
			}
			for _, err := range []error{err1, err2} {
				if len(want) == n && err == nil {
					continue
				}
				partial, covered := asPartial(t, err), []int(nil)
				for _, s := range partial.Covered {
					covered = append(covered, upTo(s.End)[s.Start:]...)
				}
				if !slices.Equal(covered, want) || len(partial.Dropped) != n-len(want) || len(partial.Covered) > len(partial.Dropped)+1 {
					t.Fatalf("%v covers %v", err, partial.Covered)
				}
			}
		})
	})
}

// A block claims a mebibyte, without the cost of one.
type block struct{ N int }

func (block) MemorySize() int64 { return 1 << 20 }

func TestStalledFirstItemPausesTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int64
		gate, done := make(chan struct{}), make(chan error)
		in := mergetest.NewInput(make([]block, 1000)...)
		go func() {
			total, err := merge.MapReduce(t.Context(), merge.Chunks(in, 1), func(context.Context, []block) (block, error) {
				if made.Add(1) == 1 {
					<-gate
				}
				return block{1}, nil
			}, func(a, b block) (block, error) { return block{a.N + b.N}, nil }, merge.Options{Workers: 4, Budget: 192 << 20, ResultSize: 1 << 20})
			if total.N != 1000 {
				t.Errorf("got %d", total.N)
			}
			done <- err
		}()
		synctest.Wait()
		// Inputs and results have 16 MiB each. The gate may have caught any of the first four.
		if made.Load() < 8 || made.Load() > 16+4 || in.Reads() > 32+4 {
			t.Errorf("%d results made and %d items read behind a stalled one", made.Load(), in.Reads())
		}
		close(gate)
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestWorkersBeginWithinTheBudgetUntilAResultIsMeasured(t *testing.T) {
	for resultSize, want := range map[int64][2]int64{0: {4, 32}, 1 << 10: {32, 32}} {
		synctest.Test(t, func(t *testing.T) {
			var running atomic.Int64
			seen := make(chan int64, 2)
			for _, at := range []time.Duration{30 * time.Second, 90 * time.Second} {
				time.AfterFunc(at, func() { seen <- running.Load() })
			}
			_, err := merge.MapReduce(t.Context(), merge.Range(0, 100), func(context.Context, int) (string, error) {
				running.Add(1)
				defer running.Add(-1)
				time.Sleep(time.Minute)
				return "small", nil
			}, bracket, merge.Options{Workers: 32, ResultSize: resultSize})
			if got := [2]int64{<-seen, <-seen}; err != nil || got != want {
				t.Errorf("ResultSize %d: %v workers in the first two rounds, want %v: %v", resultSize, got, want, err)
			}
		})
	}
}

func TestSlowConsumerPausesTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := mergetest.NewInput(make([]block, 200)...)
		lead := 0
		_, err := merge.Fold(t.Context(), in, 0, func(folded int, _ block) (int, error) {
			time.Sleep(time.Second)
			lead = max(lead, in.Reads()-folded)
			return folded + 1, nil
		}, merge.Options{Budget: 64 << 20})
		if err != nil || lead < 8 || lead > 16 {
			t.Errorf("the input ran %d MiB ahead: %v", lead, err)
		}
	})
}

func TestUnorderedPassesAStalledItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, err := collect(merge.MapUnordered(t.Context(), merge.Range(0, 500), func(_ context.Context, i int) (block, error) {
			if i == 0 {
				time.Sleep(time.Hour)
			}
			return block{}, nil
		}, merge.Options{Workers: 2}))
		if err != nil || len(results) != 500 || results[499].Index != 0 {
			t.Errorf("got %d results, %v", len(results), err)
		}
	})
}

func TestItemsThatTurnSlowAreShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := merge.MapReduce(t.Context(), merge.Range(0, 50_040), func(_ context.Context, i int) (int, error) {
			if i >= 50_000 {
				time.Sleep(time.Second)
			}
			return 1, nil
		}, add, merge.Options{Workers: 4})
		if took := time.Since(began); err != nil || took > 14*time.Second {
			t.Errorf("40 s of work on 4 workers took %v: %v", took, err)
		}
	})
}

func TestResultOfASlowInputIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := mergetest.NewInput(upTo(5000)...)
		in.Stall(4999)
		for i, err := range merge.Map(t.Context(), in, same, merge.Options{}) {
			if err != nil {
				t.Fatal(err)
			}
			if i == 4998 {
				break // and the bubble checks that this leaves nothing running
			}
		}
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []merge.Options{{Workers: -1}, {Budget: -1}, {Checkpoint: "x"}} {
		_, err := collect(merge.Map(t.Context(), merge.Range(0, 1), same, opts))
		if _, partial := errors.AsType[*merge.PartialError](err); err == nil || partial {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}
