package ingest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
)

func Example() {
	train := func(ctx context.Context, step func([]uint8, []int64)) error {
		fsys, rank := ingesttest.Photos(70, 10, 1), 0 // or os.DirFS(dir)
		photos, err := imagefolder.Open(ctx, fsys, imagefolder.Options{})
		if err != nil {
			return err
		}
		loader, err := ingest.NewLoader(photos, vision.Batches(vision.Train(224), vision.Options{}), ingest.Options{
			BatchSize: 32, Shuffle: true, Seed: 1, Rank: rank, Ranks: 2,
		})
		if err != nil {
			return err
		}
		for batch, err := range loader.Epoch(ctx, 0) {
			if err != nil {
				return err
			}
			step(batch.Data.Pixels, batch.Data.Labels)
			batch.Release()
		}
		return nil
	}
	err := train(context.Background(), func(pixels []uint8, labels []int64) {
		fmt.Println(len(labels), "images in", len(pixels), "bytes")
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 32 images in 4816896 bytes
	// 3 images in 451584 bytes
}

// show prints the batches of an epoch.
func show[B any](loader *ingest.Loader[B], epoch int) {
	for batch, err := range loader.Epoch(context.Background(), epoch) {
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(batch.Data)
	}
}

func ExampleMap() {
	lines := ingesttest.Memory([]string{"1", "2", "three", "4", "5"})
	parse := func(_ context.Context, _ ingest.Key, line string) (int, error) { return strconv.Atoi(line) }
	loader, err := ingest.NewLoader(lines, ingest.Map(parse, ingest.Slices[int]()), ingest.Options{
		BatchSize: 3,
		Drop:      ingest.Drop{Count: 10, Report: func(err error) { fmt.Println(err) }},
	})
	if err != nil {
		log.Fatal(err)
	}
	show(loader, 0)
	// Output:
	// ingest: part-0: record 2: strconv.Atoi: parsing "three": invalid syntax
	// [1 2]
	// [4 5]
}

// Every rank takes as many steps, so none is left waiting in a collective. One
// that has run out of records takes its last step with an empty batch.
func Example_ranks() {
	ctx, numbers := context.Background(), ingesttest.Memory([]int{1, 2}, []int{3, 4}, []int{5})
	for rank := range 2 {
		loader, err := ingest.NewLoader(numbers, ingest.Slices[int](), ingest.Options{BatchSize: 2, Rank: rank, Ranks: 2})
		if err != nil {
			log.Fatal(err)
		}
		allReduce := func(sum, count int) { fmt.Printf("rank %d adds %d from %d records\n", rank, sum, count) }
		for batch, err := range loader.Epoch(ctx, 0) {
			if err != nil {
				log.Fatal(err)
			}
			sum := 0
			for _, n := range batch.Data {
				sum += n
			}
			allReduce(sum, batch.Len) // also when Len is 0; divide by the count over all ranks
		}
	}
	// Output:
	// rank 0 adds 3 from 2 records
	// rank 0 adds 3 from 1 records
	// rank 1 adds 9 from 2 records
	// rank 1 adds 0 from 0 records
}

func ExampleState() {
	numbers := ingesttest.Memory([]int{1, 2, 3, 4}, []int{5, 6, 7, 8})
	opts := ingest.Options{BatchSize: 3}
	loader, err := ingest.NewLoader(numbers, ingest.Slices[int](), opts)
	if err != nil {
		log.Fatal(err)
	}
	for batch := range loader.Epoch(context.Background(), 0) {
		fmt.Println(batch.Data, "and then the process stops")
		break
	}
	saved, err := json.Marshal(loader.State()) // store it with the model
	if err != nil {
		log.Fatal(err)
	}

	var state ingest.State
	if err := json.Unmarshal(saved, &state); err != nil {
		log.Fatal(err)
	}
	opts.Resume = []ingest.State{state}
	loader, err = ingest.NewLoader(numbers, ingest.Slices[int](), opts)
	if err != nil {
		log.Fatal(err)
	}
	for epoch := state.Epoch(); epoch < 2; epoch++ {
		show(loader, epoch)
	}
	// Output:
	// [1 2 3] and then the process stops
	// [4 5 6]
	// [7 8]
	// [1 2 3]
	// [4 5 6]
	// [7 8]
}

func ExampleBuildIndex() {
	ctx, shards := context.Background(), ingesttest.Memory([]int{1, 2, 3}, []int{4}).Uncounted()
	var file bytes.Buffer

	index, err := ingest.BuildIndex(ctx, shards) // once, for all later runs
	if err == nil {
		_, err = index.WriteTo(&file)
	}
	if err != nil {
		log.Fatal(err)
	}

	if index, err = ingest.ReadIndex(&file); err != nil {
		log.Fatal(err)
	}
	loader, err := ingest.NewLoader(shards, ingest.Slices[int](), ingest.Options{Rank: 1, Ranks: 2, Index: index})
	if err != nil {
		log.Fatal(err)
	}
	show(loader, 0)
	fmt.Println(loader.Stats().ScannedParts, "parts scanned")
	// Output:
	// [3 4]
	// 0 parts scanned
}

func ExampleCompare() {
	lastNight := []ingest.Stats{{Records: 6000, Elapsed: time.Second}}
	tonight := []ingest.Stats{{Records: 6000, Elapsed: 2 * time.Second}}
	if _, err := ingest.Compare(lastNight, tonight); errors.Is(err, ingest.ErrSlower) {
		fmt.Println(err)
	}
	// Output:
	// ingest: slower than the baseline: -50.0% records/s in 1 epoch, with noise of 15.0%
}

// texts is a source whose parts are texts, and whose records are their lines.
type texts []string

func (t texts) Parts() (parts []ingest.Part) {
	for i, text := range t {
		parts = append(parts, ingest.Part{Name: fmt.Sprint("text-", i), Records: ingest.Unknown, Bytes: int64(len(text))})
	}
	return parts
}

func (t texts) Read(_ context.Context, part int, from int64, _ *ingest.Pool) iter.Seq2[ingest.Record[string], error] {
	return func(yield func(ingest.Record[string], error) bool) {
		var index int64
		for line := range strings.Lines(t[part]) {
			record := ingest.Record[string]{Value: strings.TrimSpace(line)}
			if index++; index > from && !yield(record, nil) {
				return
			}
		}
	}
}

func ExampleSource() {
	loader, err := ingest.NewLoader(texts{"a\nb\nc\n", "d\ne\n"}, ingest.Slices[string](), ingest.Options{BatchSize: 4})
	if err != nil {
		log.Fatal(err)
	}
	show(loader, 0)
	// Output:
	// [a b c d]
	// [e]
}
