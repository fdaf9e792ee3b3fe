// Command memory merges far more than its budget, checks the result, and fails
// if its peak resident size passed the budget plus 64 MiB. It runs on Linux.
// Run it under a memory limit of that size, with default GC settings:
//
//	systemd-run --user --scope -p MemoryMax=320M ./memory -merge reduce
//
// To merge the results of a cluster job, first write them, with no limit:
//
//	./memory -submit DIR
//	systemd-run --user --scope -p MemoryMax=320M ./memory -job DIR
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/merge"
)

const mib = 1 << 20

func main() {
	cluster.ServeIfWorker(makeVector)
	kind := flag.String("merge", "reduce", "reduce, mapreduce, fold, map or sorted")
	budget := flag.Int64("budget", 256, "the budget, in `MiB`")
	total := flag.Int("total", 5120, "the size of all results, in `MiB`")
	item := flag.Int("item", 10240, "the size of one result, in `KiB`")
	workers := flag.Int("workers", 0, "the number of workers")
	submit := flag.String("submit", "", "only write the results, as a cluster job in `DIR`")
	jobDir := flag.String("job", "", "reduce or fold the results of the job in `DIR`")
	flag.Parse()

	j := job{items: *total << 10 / *item, length: *item << 10 / 8, opts: merge.Options{Budget: *budget * mib, Workers: *workers}}
	if j.dir = *jobDir; *submit != "" {
		if err := j.submit(*submit); err != nil {
			log.Fatal(err)
		}
		return
	}
	began := time.Now()
	if err := j.run(*kind); err != nil {
		log.Fatal(err)
	}
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	peak := usage.Maxrss >> 10
	fmt.Printf("%s: %d results of %d KiB in %.1f s; peak %d MiB, budget %d MiB\n", *kind, j.items, *item, time.Since(began).Seconds(), peak, *budget)
	if peak > *budget+64 {
		os.Exit(1)
	}
}

// A job's results are vectors, each filled with its index.
type job struct {
	items, length int
	opts          merge.Options
	dir           string // of a cluster job that holds them, if there is one
}

type vectorSpec struct{ Index, Length int }

var makeVector = cluster.NewTask("vector", func(ctx context.Context, v vectorSpec) ([]float64, error) {
	return job{length: v.Length}.vector(ctx, v.Index)
})

func (j job) submit(dir string) error {
	ctx, specs := context.Background(), make([]vectorSpec, j.items)
	for i := range specs {
		specs[i] = vectorSpec{i, j.length}
	}
	submitted, err := cluster.Submit(ctx, local.New(local.Options{}), makeVector, specs, cluster.Options{Dir: dir})
	if err != nil {
		return err
	}
	return errors.Join(submitted.Wait(ctx), submitted.Close())
}

func (j job) vector(_ context.Context, i int) ([]float64, error) {
	return slices.Repeat([]float64{float64(i)}, j.length), nil
}

// stream is the results one by one, as a cluster job gives them.
func (j job) stream(ctx context.Context) merge.Input[[]float64] {
	return stream{merge.Seq2(func(yield func([]float64, error) bool) {
		for i := range j.items {
			if !yield(j.vector(ctx, i)) {
				return
			}
		}
	})}
}

type stream struct{ merge.Input[[]float64] }

func (stream) ID() string { return "vectors" }

// sum makes a new vector each time, which is the harder case for the collector.
func sum(a, b []float64) ([]float64, error) {
	out := slices.Clone(b)
	for i, x := range a {
		out[i] += x
	}
	return out, nil
}

func (j job) run(kind string) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "merge-memory-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is in the temporary folder.
	saved := j.opts
	saved.Checkpoint, saved.CheckpointEvery = filepath.Join(dir, "checkpoint"), time.Second

	results := j.stream(ctx)
	if j.dir != "" {
		stored, err := cluster.OpenJob[[]float64](nil, j.dir)
		if err != nil {
			return err
		}
		defer stored.Close()
		results = stored
	}

	var got []float64
	switch kind {
	case "reduce":
		got, err = merge.Reduce(ctx, results, sum, saved)
	case "mapreduce":
		got, err = merge.MapReduce(ctx, merge.Range(0, j.items), j.vector, sum, saved)
	case "fold":
		got, err = merge.Fold(ctx, results, nil, sum, saved)
	case "map":
		got, err = j.stalledMap(ctx)
	case "sorted":
		return j.sorted(ctx)
	default:
		return fmt.Errorf("no such merge: %s", kind)
	}
	want := float64(j.items * (j.items - 1) / 2)
	if err == nil && (len(got) != j.length || slices.Min(got) != want || slices.Max(got) != want) {
		return errors.New("wrong sum")
	}
	return err
}

// stalledMap holds the first result up, so that the rest fill the budget.
func (j job) stalledMap(ctx context.Context) (total []float64, _ error) {
	for v, err := range merge.Map(ctx, merge.Range(0, j.items), func(ctx context.Context, i int) ([]float64, error) {
		if i == 0 {
			time.Sleep(time.Second)
		}
		return j.vector(ctx, i)
	}, j.opts) {
		if err != nil {
			return nil, err
		}
		total, _ = sum(total, v)
	}
	return total, nil
}

// sorted merges chunks of 1 KiB rows whose keys interleave.
func (j job) sorted(ctx context.Context) error {
	type row struct {
		Key  int
		Data []byte
	}
	rows := j.length * 8 >> 10
	chunks := merge.Seq(func(yield func([]row) bool) {
		for c := range j.items {
			chunk := make([]row, rows)
			for i := range chunk {
				chunk[i] = row{i*j.items + c, make([]byte, 1<<10)}
			}
			if !yield(chunk) {
				return
			}
		}
	})
	next := 0
	for r, err := range merge.Sorted(ctx, chunks, func(a, b row) int { return cmp.Compare(a.Key, b.Key) }, j.opts) {
		if err != nil {
			return err
		}
		if r.Key != next {
			return fmt.Errorf("got key %d, want %d", r.Key, next)
		}
		next++
	}
	if next != rows*j.items {
		return fmt.Errorf("got %d rows, want %d", next, rows*j.items)
	}
	return nil
}
