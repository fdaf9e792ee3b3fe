package tfrecord_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/tfrecord"
)

type small struct {
	id, label int64
	weight    float32
}

func smallExamples(n int) []tfrecord.Example {
	var b tfrecord.Builder
	examples := make([]tfrecord.Example, n)
	for i := range examples {
		b.Reset()
		b.Int64s("id", int64(i))
		b.Int64s("label", int64(i%1000))
		b.Float32s("weight", float32(i)/7)
		examples[i] = bytes.Clone(b.Example())
	}
	return examples
}

func parseSmall(example tfrecord.Example) (small, error) {
	id, idErr := example.Feature("id").Int64()
	label, labelErr := example.Feature("label").Int64()
	weight, weightErr := example.Feature("weight").Float32()
	return small{id, label, weight}, cmp.Or(idErr, labelErr, weightErr)
}

// BenchmarkSmallExamples reads and parses ten million Examples of three numbers. If MILLRACE_SCRATCH names a folder,
// the files stay there, for testdata/small.py to time tf.data on them.
func BenchmarkSmallExamples(b *testing.B) {
	dir := filepath.Join(cmp.Or(os.Getenv("MILLRACE_SCRATCH"), b.TempDir()), "small-examples")
	if _, err := os.Stat(dir); err != nil {
		formattest.Check(os.MkdirAll(dir, 0o777))
		file := encode("", smallExamples(1_000_000))
		for i := range 10 {
			formattest.Check(os.WriteFile(filepath.Join(dir, fmt.Sprint("train-", i)), file, 0o666))
		}
	}
	for _, shuffle := range []bool{false, true} {
		b.Run(fmt.Sprint("shuffle=", shuffle), func(b *testing.B) {
			opts := ingest.Options{BatchSize: 1024, Shuffle: shuffle}
			formattest.Benchmark(b, formattest.Epochs(b, open(os.DirFS(dir)), opts, parseSmall))
		})
	}
}

func BenchmarkParse(b *testing.B) {
	example := smallExamples(5000)[4999]
	for b.Loop() {
		formattest.Must(parseSmall(example))
	}
}
