package parquet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/parquet"
)

// benchmark reads a folder that bench/peers/records.py wrote, through a loader.
func benchmark[T any](b *testing.B, name string, batchSize int) {
	b.Helper()
	dir := os.Getenv("MILLRACE_SCRATCH")
	if dir == "" {
		b.Skip("MILLRACE_SCRATCH is not set")
	}
	src := open[T](b, os.DirFS(filepath.Join(dir, name)), parquet.Options{})
	for order, shuffle := range []string{"ordered", "shuffled"} {
		b.Run(shuffle, func(b *testing.B) {
			loader, err := ingest.NewLoader(src, ingest.Slices[T](), ingest.Options{BatchSize: batchSize, Shuffle: order == 1})
			if err != nil {
				b.Fatal(err)
			}
			rows := 0
			for epoch := 0; b.Loop(); epoch++ {
				for batch, err := range loader.Epoch(b.Context(), epoch) {
					if err != nil {
						b.Fatal(err)
					}
					rows += batch.Len
					batch.Release()
				}
			}
			b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

func BenchmarkOneFile(b *testing.B)     { benchmark[photo](b, "one-file", 32) }
func BenchmarkOneFileZstd(b *testing.B) { benchmark[photo](b, "one-file-zstd", 32) }

func BenchmarkScalars(b *testing.B) {
	benchmark[struct {
		ID    int64
		Score float64
		Label int32
	}](b, "scalars", 1024)
}

func BenchmarkTokens(b *testing.B) {
	benchmark[struct {
		ID     int64
		Tokens []int32
	}](b, "tokens", 1024)
}

func BenchmarkStrings(b *testing.B) {
	benchmark[struct {
		ID         int64
		Name, Text string
	}](b, "strings", 1024)
}

func BenchmarkScalarsBySchema(b *testing.B) { benchmark[parquet.Row](b, "scalars", 1024) }
