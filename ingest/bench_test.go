package ingest_test

import (
	"context"
	"fmt"
	"iter"
	"testing"

	"github.com/millrace/millrace/ingest"
)

// counting is a source that costs nothing, so that only the loader is timed.
type counting struct{ parts, records int64 }

func (c counting) Parts() []ingest.Part {
	parts := make([]ingest.Part, c.parts)
	for i := range parts {
		parts[i] = ingest.Part{Name: fmt.Sprint(i), Records: c.records, Bytes: 8 * c.records}
	}
	return parts
}

func (c counting) Read(_ context.Context, part int, from int64, _ *ingest.Pool) iter.Seq2[ingest.Record[int64], error] {
	return func(yield func(ingest.Record[int64], error) bool) {
		for i := from; i < c.records; i++ {
			if !yield(ingest.Record[int64]{Value: int64(part)*c.records + i}, nil) {
				return
			}
		}
	}
}

func benchmarkEpochs[T, B any](b *testing.B, src ingest.Source[T], batcher ingest.Batcher[T, B], o ingest.Options) {
	b.Helper()
	b.ReportAllocs()
	loader := must(ingest.NewLoader(src, batcher, o))
	records, epoch := 0, 0
	for b.Loop() {
		for batch, err := range loader.Epoch(b.Context(), epoch) {
			if err != nil {
				b.Fatal(err)
			}
			records += batch.Len
			batch.Release()
		}
		epoch++
	}
	b.ReportMetric(float64(records)/b.Elapsed().Seconds(), "records/s")
}

// An operation is an epoch of ten million records.
func BenchmarkFreeRecords(b *testing.B) {
	for _, shuffle := range []bool{false, true} {
		for _, size := range []int{32, 1024} {
			for _, workers := range []int{2, 64} {
				b.Run(fmt.Sprintf("shuffle=%t/batch=%d/workers=%d", shuffle, size, workers), func(b *testing.B) {
					benchmarkEpochs(b, counting{10, 1e6}, ingest.Slices[int64](), ingest.Options{BatchSize: size, Shuffle: shuffle, Workers: workers})
				})
			}
		}
	}
}

// An operation is an epoch of 100,000 parts of one record, as in a folder.
func BenchmarkFreeFiles(b *testing.B) {
	for _, workers := range []int{2, 64} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			benchmarkEpochs(b, counting{1e5, 1}, ingest.Slices[int64](), ingest.Options{Shuffle: true, Workers: workers})
		})
	}
}

// An operation is an epoch of 60,000 records, each in a buffer of a photo's size.
func BenchmarkFreePhotos(b *testing.B) {
	src := &paged{counts: repeat(12, 5000), size: func(r id) int { return 20_000 + int(r.Index)*7919%180_000 }, uncounted: true}
	for _, workers := range []int{2, 64} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			benchmarkEpochs(b, src, keys(idOf, true), ingest.Options{Shuffle: true, Workers: workers})
		})
	}
}
