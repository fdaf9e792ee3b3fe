package tfrecord_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/tfrecord"
)

func Example() {
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := write(dir); err == nil {
		err = read(context.Background(), dir)
		fmt.Println(err)
	}
	// Output:
	// 0 [101 7592]
	// 1 [101 2088 102]
	// <nil>
}

func write(dir string) error {
	w, err := tfrecord.Create(dir, tfrecord.WriterOptions{Compression: tfrecord.Gzip})
	if err != nil {
		return err
	}
	defer w.Discard()
	var b tfrecord.Builder
	for label, tokens := range [][]int64{{101, 7592}, {101, 2088, 102}} {
		b.Reset()
		b.Int64s("label", int64(label))
		b.Int64s("tokens", tokens...)
		if err := w.Write(b.Example()); err != nil {
			return err
		}
	}
	return w.Close()
}

func read(ctx context.Context, dir string) error {
	records, err := tfrecord.Open(ctx, os.DirFS(dir), tfrecord.Options{Path: "shard-*"})
	if err != nil {
		return err
	}
	var tokens []int64
	for example, err := range ingest.Records(ctx, records) {
		if err != nil {
			return err
		}
		label, err := example.Feature("label").Int64()
		if err != nil {
			return err
		}
		if tokens, err = example.Feature("tokens").AppendInt64s(tokens[:0]); err != nil {
			return err
		}
		fmt.Println(label, tokens)
	}
	return nil
}
