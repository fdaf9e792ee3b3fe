package bench

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"testing"

	"github.com/destel/rill"

	"github.com/millrace/millrace/merge"
)

// each times run, which must handle n items.
func each(b *testing.B, name string, n int, run func() (handled int, err error)) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			if got, err := run(); got != n || err != nil {
				b.Fatalf("handled %d of %d items: %v", got, n, err)
			}
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/item")
	})
}

func drain[T any](seq iter.Seq2[T, error]) (n int, _ error) {
	for _, err := range seq {
		if err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func BenchmarkOrderedMap(b *testing.B) {
	const n = 200_000
	each(b, "merge", n, func() (int, error) {
		return drain(merge.Map(b.Context(), merge.Range(0, n), func(_ context.Context, i int) (uint64, error) { return scramble(i, 250), nil }, merge.Options{}))
	})
	each(b, "rill", n, func() (int, error) {
		return drain(rill.ToSeq2(rill.OrderedMap(rill.FromSeq(count(n), nil), 2, func(i int) (uint64, error) { return scramble(i, 250), nil })))
	})
}

// BenchmarkStream reads items one by one, as from a cluster job.
func BenchmarkStream(b *testing.B) {
	const n = 200_000
	type result struct {
		Count int
		Name  string
		Tags  []string
	}
	ones := merge.Seq(slices.Values(slices.Repeat([]int{1}, n)))
	results := merge.Seq(slices.Values(slices.Repeat([]result{{1, "name", []string{"a", "b"}}}, n)))
	sum := func(a, b int) (int, error) { return a + b, nil }
	each(b, "Fold", n, func() (int, error) { return merge.Fold(b.Context(), ones, 0, sum, merge.Options{}) })
	each(b, "Reduce", n, func() (int, error) { return merge.Reduce(b.Context(), ones, sum, merge.Options{}) })
	each(b, "Reduce-structs", n, func() (int, error) {
		total, err := merge.Reduce(b.Context(), results, func(a, b result) (result, error) { a.Count += b.Count; return a, nil }, merge.Options{})
		return total.Count, err
	})
}

func BenchmarkSorted(b *testing.B) {
	const count, size = 10_000, 100
	var chunks [][]uint64
	var seqs []iter.Seq2[uint64, error]
	for c := range count {
		chunk := make([]uint64, size)
		for i := range chunk {
			chunk[i] = scramble(c*size+i, 2)
		}
		slices.Sort(chunk)
		chunks, seqs = append(chunks, chunk), append(seqs, merge.Slice(chunk).From(b.Context(), 0))
	}
	each(b, "slices", count*size, func() (int, error) {
		return drain(merge.Sorted(b.Context(), merge.Slice(chunks), cmp.Compare, merge.Options{}))
	})
	each(b, "spilled", count*size, func() (int, error) {
		return drain(merge.SortedSeqs(b.Context(), merge.Slice(seqs), cmp.Compare, merge.Options{}))
	})
	each(b, "SortStableFunc", count*size, func() (int, error) {
		all := slices.Concat(chunks...)
		slices.SortStableFunc(all, cmp.Compare)
		return len(all), nil
	})
}
