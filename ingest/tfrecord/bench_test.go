package tfrecord_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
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

// A text has room for its tokens, as a batch of padded sequences would.
type text struct {
	id     int64
	length int
	tokens [32]int64
}

func textExamples(n int) []tfrecord.Example {
	var b tfrecord.Builder
	random := rand.New(rand.NewPCG(1, 1))
	examples := make([]tfrecord.Example, n)
	for i := range examples {
		tokens := make([]int64, random.IntN(33))
		for j := range tokens {
			tokens[j] = random.Int64N(50_000)
		}
		b.Reset()
		b.Int64s("id", int64(i))
		b.Int64s("tokens", tokens...)
		examples[i] = bytes.Clone(b.Example())
	}
	return examples
}

func parseText(example tfrecord.Example) (t text, err error) {
	t.id, err = example.Feature("id").Int64()
	tokens, tokensErr := example.Feature("tokens").AppendInt64s(t.tokens[:0])
	t.length = len(tokens)
	return t, cmp.Or(err, tokensErr)
}

func BenchmarkScalars(b *testing.B) { benchmark(b, "example-scalars", smallExamples, parseSmall) }
func BenchmarkTokens(b *testing.B)  { benchmark(b, "example-tokens", textExamples, parseText) }

// benchmark reads and parses ten million Examples, in ten files.
func benchmark[T any](b *testing.B, name string, examples func(int) []tfrecord.Example, parse func(tfrecord.Example) (T, error)) {
	b.Helper()
	dir := filepath.Join(formattest.Scratch(b), name)
	if _, err := os.Stat(dir); err != nil {
		formattest.Check(os.MkdirAll(dir, 0o777))
		file := encode("", examples(1_000_000))
		for i := range 10 {
			formattest.Check(os.WriteFile(filepath.Join(dir, fmt.Sprint("train-", i)), file, 0o666))
		}
	}
	for _, order := range []string{"ordered", "shuffled"} {
		b.Run(order, func(b *testing.B) {
			opts := ingest.Options{BatchSize: 1024, Shuffle: order == "shuffled"}
			formattest.Benchmark(b, formattest.Epochs(b, open(os.DirFS(dir)), opts, parse))
		})
	}
}

func BenchmarkParse(b *testing.B) {
	example := smallExamples(5000)[4999]
	for b.Loop() {
		formattest.Must(parseSmall(example))
	}
}
