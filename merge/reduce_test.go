package merge_test

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

// oracle is the documented tree, written as plainly as can be. Nil items are dropped.
func oracle[T any](items []*T, combine func(a, b T) (T, error)) *T {
	if len(items) == 1 {
		return items[0]
	}
	half := 1 << (bits.Len(uint(len(items)-1)) - 1)
	left, right := oracle(items[:half], combine), oracle(items[half:], combine)
	switch {
	case left == nil:
		return right
	case right == nil:
		return left
	}
	both, _ := combine(*left, *right)
	return &both
}

func drawOptions(t *rapid.T) merge.Options {
	return merge.Options{
		Workers:   rapid.IntRange(0, 9).Draw(t, "workers"),
		ChunkSize: rapid.IntRange(0, 20).Draw(t, "chunk"),
		Budget:    rapid.SampledFrom([]int64{0, 1, 2000, 50_000}).Draw(t, "budget"),
		Store:     new(mergetest.Store),
	}
}

// jitter returns a function that sleeps for a time that depends on its key, which shuffles arrivals.
func jitter(t *rapid.T) func(key int) {
	seed, longest := rapid.Uint64().Draw(t, "seed"), rapid.SampledFrom([]int{1, 1e5, 3e7}).Draw(t, "delay")
	return func(key int) { time.Sleep(time.Duration(rand.New(rand.NewPCG(seed, uint64(key))).IntN(longest))) }
}

func TestTreeDependsOnIndexesAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			n, opts, delay := rapid.IntRange(1, 150).Draw(t, "n"), drawOptions(t), jitter(t)
			names, leaves := make([]string, n), make([]*string, n)
			for i := range names {
				names[i] = strconv.Itoa(i)
				leaves[i] = &names[i]
			}
			fake := mergetest.NewInput(names...)
			for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, n-1), 0, min(n-1, 5), rapid.ID).Draw(t, "failed") {
				fake.Fail(i, errBoom)
				leaves[i] = nil
				opts.Drop++
			}
			in := merge.Input[string](fake)
			if opts.Drop == 0 && rapid.Bool().Draw(t, "slice") {
				in = merge.Slice(names)
			}
			slowBracket := func(a, b string) (string, error) { delay(len(a)); return bracket(a, b) }
			slowSame := func(_ context.Context, s string) (string, error) { i, _ := strconv.Atoi(s); delay(i); return s, nil }

			var got string
			var err error
			if rapid.Bool().Draw(t, "map") {
				got, err = merge.MapReduce(t.Context(), in, slowSame, slowBracket, opts)
			} else {
				got, err = merge.Reduce(t.Context(), in, slowBracket, opts)
			}
			if opts.Drop > 0 {
				partial := asPartial(t, err)
				if got != "" || len(partial.Dropped) != opts.Drop {
					t.Fatalf("got %q beside %v", got, err)
				}
				got, err = partial.Value.(string), partial.Err
			}
			if want := *oracle(leaves, bracket); got != want || err != nil {
				t.Fatalf("got %s, %v\nwant %s", got, err, want)
			}
			if _, open := opts.Store.(*mergetest.Store).Spills(); open != 0 {
				t.Fatalf("%d spill files are left", open)
			}
		})
	})
}

func TestFloatSumRepeatsBitForBit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	values, leaves := make([]float64, 100_003), []*float64{}
	naive := 0.0
	for i := range values {
		values[i] = rng.NormFloat64() * math.Pow(10, float64(rng.IntN(20)))
		leaves, naive = append(leaves, &values[i]), naive+values[i]
	}
	want := *oracle(leaves, add)
	if want == naive {
		t.Fatal("these values do not show the order of additions")
	}
	for _, workers := range []int{1, 2, 3, 64} {
		for _, in := range []merge.Input[float64]{merge.Slice(values), merge.Seq(slices.Values(values))} {
			opts := merge.Options{Workers: workers}
			mapped, err1 := merge.MapReduce(t.Context(), in, same, add, opts)
			plain, err2 := merge.Reduce(t.Context(), in, add, opts)
			if err := errors.Join(err1, err2); mapped != want || plain != want || err != nil {
				t.Errorf("%d workers, %T: got %v and %v, %v; want %v", workers, in, mapped, plain, err, want)
			}
		}
	}
}

func TestEmptyInput(t *testing.T) {
	for _, in := range []merge.Input[int]{merge.Range(3, 3), merge.Range(3, 0), mergetest.NewInput[int]()} {
		if _, err := merge.Reduce(t.Context(), in, add, merge.Options{}); !errors.Is(err, merge.ErrEmpty) {
			t.Errorf("Reduce: %v", err)
		}
		if _, err := merge.MapReduce(t.Context(), in, same, add, merge.Options{}); !errors.Is(err, merge.ErrEmpty) {
			t.Errorf("MapReduce: %v", err)
		}
		if got, err := merge.Fold(t.Context(), in, 7, add, merge.Options{}); got != 7 || err != nil {
			t.Errorf("Fold: %v, %v", got, err)
		}
		if got, err := collect(merge.Map(t.Context(), in, same, merge.Options{})); got != nil || err != nil {
			t.Errorf("Map: %v, %v", got, err)
		}
	}
}

// A gauge finds the most calls that are ever under way at once.
type gauge struct{ now, peak atomic.Int64 }

func (g *gauge) add(n int64) {
	now := g.now.Add(n)
	for peak := g.peak.Load(); now > peak && !g.peak.CompareAndSwap(peak, now); {
		peak = g.peak.Load()
	}
}

func TestSlowCombineUsesEveryWorkerAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var busy gauge
		began := time.Now()
		got, err := merge.Reduce(t.Context(), mergetest.NewInput(slices.Repeat([]int{1}, 1000)...), func(a, b int) (int, error) {
			busy.add(1)
			defer busy.add(-1)
			time.Sleep(time.Second)
			return a + b, nil
		}, merge.Options{Workers: 4})
		if took := time.Since(began); got != 1000 || err != nil || busy.peak.Load() != 4 || took > 340*time.Second {
			t.Errorf("got %d, %v after %v, with %d at once", got, err, took, busy.peak.Load())
		}
	})
}

func TestSpillFilesVanishHoweverReduceEnds(t *testing.T) {
	for _, ending := range []string{"success", "error", "cancel", "full disk"} {
		t.Run(ending, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			store, calls := new(mergetest.Store), 0
			item := strings.Repeat("x", 1000)
			got, err := merge.Reduce(ctx, mergetest.NewInput(slices.Repeat([]string{item}, 100)...), func(a, b string) (string, error) {
				if calls++; calls == 80 {
					switch ending {
					case "error":
						return "", errBoom
					case "cancel":
						cancel()
					case "full disk":
						store.FailWrites(errBoom)
					}
				}
				return a + b, nil
			}, merge.Options{Workers: 1, Budget: 16_000, Store: store})
			if whole := err == nil && len(got) == 100_000; whole != (ending == "success") {
				t.Errorf("got %d bytes, %v", len(got), err)
			}
			if created, open := store.Spills(); created == 0 || open != 0 {
				t.Errorf("%d spill files, of which %d are left", created, open)
			}
		})
	}
}

func TestTypeThatCannotBeStoredStaysInMemory(t *testing.T) {
	type private struct{ text string }
	store := new(mergetest.Store)
	got, err := merge.Reduce(t.Context(), merge.Slice(slices.Repeat([]private{{"ab"}}, 99)), func(a, b private) (private, error) {
		return private{a.text + b.text}, nil
	}, merge.Options{Budget: 1, Store: store})
	if created, _ := store.Spills(); got.text != strings.Repeat("ab", 99) || err != nil || created != 0 {
		t.Errorf("got %q, %v, %d spill files", got.text, err, created)
	}
}
