package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
)

// BenchmarkEmptyInputs is the job of bench/peers/tasks.py. Its times run from the call of Submit, so they include
// starting the workers and syncing every result. A chunk of 0 is the default.
func BenchmarkEmptyInputs(b *testing.B) {
	for _, size := range []struct{ inputs, chunk int }{{130_000, 0}, {130_000, 130}, {13_000, 1}, {1_300_000, 0}, {130_000, 1}} {
		b.Run(fmt.Sprintf("inputs=%d/chunk=%d", size.inputs, size.chunk), func(b *testing.B) {
			inputs := upTo(size.inputs)
			var first, all time.Duration
			for b.Loop() {
				began := time.Now()
				job, err := cluster.Submit(b.Context(), local.New(local.Options{}), square, inputs, cluster.Options{ChunkSize: size.chunk})
				must(b, err)
				i := 0
				for v, err := range job.Results(b.Context()) {
					if err != nil || v != i*i {
						b.Fatalf("result %d is %d, %v", i, v, err)
					}
					if i++; i == 1 {
						first += time.Since(began)
					}
				}
				all += time.Since(began)
				must(b, job.Close())
			}
			b.ReportMetric(float64(b.N*size.inputs)/all.Seconds(), "inputs/s")
			b.ReportMetric(first.Seconds()/float64(b.N), "first-result-s")
		})
	}
}

var blob = cluster.NewTask("blob", func(_ context.Context, size int) ([]byte, error) { return make([]byte, size), nil })

func BenchmarkLargeResults(b *testing.B) {
	const total = 512 << 20
	for _, size := range []int{16 << 10, 32 << 20} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			b.SetBytes(total)
			for b.Loop() {
				job, err := cluster.Submit(b.Context(), local.New(local.Options{}), blob, slices.Repeat([]int{size}, total/size), cluster.Options{})
				must(b, err)
				for v, err := range job.Results(b.Context()) {
					if err != nil || len(v) != size {
						b.Fatalf("got %d bytes, %v", len(v), err)
					}
				}
				must(b, job.Close())
			}
		})
	}
}
