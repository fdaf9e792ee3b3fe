package bench

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"github.com/destel/rill"

	"github.com/millrace/millrace/merge"
)

// scramble is a chain of multiplications that the compiler cannot shorten.
// No rounds make a trivial item, and 250 make one of about 250 ns.
//
//go:noinline
func scramble(item, rounds int) uint64 {
	x := uint64(item)
	for range rounds {
		x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	}
	return x
}

func add(a, b uint64) (uint64, error) { return a + b, nil }

func count(n int) func(func(int) bool) {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

func sumSpan(start, end, rounds int) (sum uint64) {
	for i := start; i < end; i++ {
		sum += scramble(i, rounds)
	}
	return sum
}

func byHand(n, rounds int) (total uint64, _ error) {
	sums := make([]uint64, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for w := range sums {
		wg.Go(func() { sums[w] = sumSpan(n*w/len(sums), n*(w+1)/len(sums), rounds) })
	}
	wg.Wait()
	for _, sum := range sums {
		total += sum
	}
	return total, nil
}

func withMerge(in merge.Input[int], rounds int) (uint64, error) {
	f := func(_ context.Context, i int) (uint64, error) { return scramble(i, rounds), nil }
	return merge.MapReduce(context.Background(), in, f, add, merge.Options{})
}

// withRill is rill at its quickest item by item: unordered, and with one reducer.
func withRill(n, rounds int) (uint64, error) {
	mapped := rill.Map(rill.FromSeq(count(n), nil), runtime.GOMAXPROCS(0), func(i int) (uint64, error) { return scramble(i, rounds), nil })
	total, _, err := rill.Reduce(mapped, 1, add)
	return total, err
}

// withRillOrdered is rill with merge's promise that items are combined in order.
func withRillOrdered(n, rounds int) (uint64, error) {
	mapped := rill.OrderedMap(rill.FromSeq(count(n), nil), runtime.GOMAXPROCS(0), func(i int) (uint64, error) { return scramble(i, rounds), nil })
	total, _, err := rill.Reduce(mapped, 1, add)
	return total, err
}

// withRillParallel is rill with as many reducers as mappers, as merge has.
func withRillParallel(n, rounds int) (uint64, error) {
	workers := runtime.GOMAXPROCS(0)
	mapped := rill.OrderedMap(rill.FromSeq(count(n), nil), workers, func(i int) (uint64, error) { return scramble(i, rounds), nil })
	total, _, err := rill.Reduce(mapped, workers, add)
	return total, err
}

// withRillBatches is rill for a user who rewrites the function to take batches.
func withRillBatches(n, rounds int) (uint64, error) {
	batches := rill.Batch(rill.FromSeq(count(n), nil), 1024, -1)
	mapped := rill.Map(batches, runtime.GOMAXPROCS(0), func(items []int) (uint64, error) {
		return sumSpan(items[0], items[0]+len(items), rounds), nil
	})
	total, _, err := rill.Reduce(mapped, 1, add)
	return total, err
}

func BenchmarkMapReduce(b *testing.B) {
	for _, load := range []struct {
		name          string
		items, rounds int
	}{
		{"250ns", 200_000, 250},
		{"trivial", 200_000, 0},
		{"250ns-few", 1000, 250},
	} {
		want := sumSpan(0, load.items, load.rounds)
		for _, way := range []struct {
			name string
			sum  func(n, rounds int) (uint64, error)
		}{
			{"serial", func(n, rounds int) (uint64, error) { return sumSpan(0, n, rounds), nil }},
			{"hand", byHand},
			{"merge", func(n, rounds int) (uint64, error) { return withMerge(merge.Range(0, n), rounds) }},
			{"merge-iterator", func(n, rounds int) (uint64, error) { return withMerge(merge.Seq(count(n)), rounds) }},
			{"rill", withRill},
			{"rill-ordered", withRillOrdered},
			{"rill-parallel", withRillParallel},
			{"rill-batches", withRillBatches},
		} {
			b.Run(load.name+"/"+way.name, func(b *testing.B) {
				for b.Loop() {
					if got, err := way.sum(load.items, load.rounds); got != want || err != nil {
						b.Fatalf("got %d, %v; want %d", got, err, want)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*load.items), "ns/item")
			})
		}
	}
}
