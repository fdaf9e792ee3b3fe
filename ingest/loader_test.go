package ingest_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

func TestEveryRankGetsAsManyBatches(t *testing.T) {
	for _, c := range []struct {
		shards, records, ranks int
		first, last            []int // the lengths of the batches of those ranks
	}{
		{3, 3, 2, []int{4, 1}, []int{4, 0}},
		{1, 70, 16, []int{4, 1}, []int{4, 0}},
		{1, 3, 16, []int{1}, []int{0}},
		{0, 0, 2, nil, nil},
	} {
		for rank, want := range map[int][]int{0: c.first, c.ranks - 1: c.last} {
			var got []int
			o := ingest.Options{BatchSize: 4, Shuffle: true, Rank: rank, Ranks: c.ranks}
			for _, batch := range take(t, numberLoader(numbers(c.shards, c.records).Uncounted(), o), 0, all) {
				got = append(got, len(batch))
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v: rank %d got batches of %v", c, rank, got)
			}
		}
	}
}

func TestWrongOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]ingest.Options{
		"Options.BatchSize is -1": {BatchSize: -1},
		"Options.Ranks is":        {Ranks: math.MaxInt32},
		"Options.Budget is -1":    {Budget: -1},
		"numbered 0 to 1":         {Rank: 2, Ranks: 2},
		"Options.Rank is 1":       {Rank: 1},
		"Drop.Share":              {Drop: ingest.Drop{Share: math.NaN()}},
		"an empty State":          {Resume: make([]ingest.State, 1)},
	} {
		_, err := ingest.NewLoader(numbers(1, 1), ingest.Slices[int](), o)
		mentions(t, err, want)
	}
	_, err := ingest.NewLoader(nil, ingest.Slices[int](), ingest.Options{})
	mentions(t, err, "needs a source")
}

func TestLimitsCanBeLifted(t *testing.T) {
	o := ingest.Options{Shuffle: true, Ranks: 2, Budget: math.MaxInt64, MaxRecord: math.MaxInt64, Drop: ingest.Drop{Count: math.MaxInt64}}
	d := (&paged{counts: repeat(2, 50), size: fixed(100), uncounted: true}).dataset(false)
	if got := must(drain(t.Context(), d.open(t, o))); len(got) != 50 {
		t.Errorf("got %d records", len(got))
	}
}

// A hooked source calls a function before each record.
type hooked struct {
	ingest.Source[int]
	before func(context.Context, int) error
}

func (h hooked) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[int], error] {
	return func(yield func(ingest.Record[int], error) bool) {
		for record, err := range h.Source.Read(ctx, part, from, pool) {
			if err = errors.Join(err, h.before(ctx, record.Value)); !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// stages makes loaders that call f at each place where the caller's code runs.
func stages(f func(context.Context, int) error) map[string]*ingest.Loader[[]int] {
	return map[string]*ingest.Loader[[]int]{
		"scan":      numberLoader(hooked{numbers(4, 100).Uncounted(), f}, ingest.Options{Ranks: 2, Rank: 1}),
		"read":      numberLoader(hooked{numbers(4, 100), f}, ingest.Options{}),
		"window":    numberLoader(hooked{numbers(4, 100), f}, ingest.Options{Shuffle: true}),
		"transform": must(ingest.NewLoader(numbers(4, 100), each(f), ingest.Options{})),
	}
}

// A bubble does not end while anything in it runs, which is the test for leaks.
func TestCancellingEndsAnEpochAtAnyStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck atomic.Bool
		for stage, loader := range stages(func(ctx context.Context, n int) error {
			if n == 250 && stuck.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		}) {
			stuck.Store(true)
			cause, start := errors.New("enough"), time.Now()
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
			before, err := drain(ctx, loader)
			if cancel(); !errors.Is(err, cause) || time.Since(start) != time.Minute {
				t.Errorf("%s: after %v: %v", stage, time.Since(start), err)
			}

			// Cancelling loses nothing, and is not taken for damage.
			stuck.Store(false)
			check(loader.Resume(loader.State()))
			got := slices.Concat(before, must(drain(t.Context(), loader)))
			check(loader.Resume())
			if want := must(drain(t.Context(), loader)); len(want) < 200 || !slices.Equal(got, want) {
				t.Errorf("%s: got %v, want %v", stage, got, want)
			}
		}
	})
}

func TestAPanicComesBackAsAnErrorWithItsStack(t *testing.T) {
	loaders := stages(func(_ context.Context, n int) error {
		if n == 250 {
			panic("out of luck")
		}
		return nil
	})
	loaders["progress"] = numberLoader(numbers(1, 1), ingest.Options{Progress: func(ingest.Progress) { panic("out of luck") }})
	loaders["report"] = numberLoader(numbers(1, 1).BadRecord(0, 0, errSmudged), ingest.Options{
		Drop: ingest.Drop{Count: 1, Report: func(error) { panic("out of luck") }},
	})
	for stage, loader := range loaders {
		t.Run(stage, func(t *testing.T) {
			_, err := drain(t.Context(), loader)
			mentions(t, err, "out of luck", "loader_test.go")
		})
	}
}

// Calling t.Fatal in a batcher does this.
func TestGoexitEndsTheEpoch(t *testing.T) {
	for stage, loader := range stages(func(context.Context, int) error { runtime.Goexit(); return nil }) {
		t.Run(stage, func(t *testing.T) {
			_, err := drain(t.Context(), loader)
			mentions(t, err, "Goexit")
		})
	}
}

func TestAConsumerThatPanicsLeavesTheLoaderUsable(t *testing.T) {
	loader := numberLoader(numbers(4, 100), ingest.Options{})
	func() {
		defer func() { _ = recover() }()
		for range loader.Epoch(t.Context(), 0) {
			panic("in the loop")
		}
	}()
	if got := must(drain(t.Context(), loader)); len(got) != 400 {
		t.Errorf("got %d records", len(got))
	}
}

func TestALoaderRunsOneEpochAtATime(t *testing.T) {
	loader := numberLoader(numbers(1, 40), ingest.Options{})
	for _, err := range loader.Epoch(t.Context(), 0) {
		check(err)
		_, err := drain(t.Context(), loader)
		mentions(t, err, "already in an epoch")
		mentions(t, loader.Resume(), "already in an epoch")
	}
	if records := loader.Stats().Records; records != 40 {
		t.Errorf("the epoch had %d records", records)
	}
}

func TestOtherGoroutinesCanWatchAndRelease(t *testing.T) {
	d := (&paged{counts: repeat(4, 200), size: fixed(64), uncounted: true}).dataset(false)
	loader := d.open(t, ingest.Options{BatchSize: 8, Shuffle: true, Window: 8 << 10})
	var others sync.WaitGroup
	for batch, err := range loader.Epoch(t.Context(), 0) {
		check(err)
		others.Go(func() {
			batch.Release()
			if stored(t, loader.State()).Epoch() > 1 || loader.Stats().Records < 8 || must(loader.Batches(t.Context())) != 100 {
				t.Error("the loader is not where it should be")
			}
		})
	}
	others.Wait()
}

func TestWorkersShareTheWorkEvenly(t *testing.T) {
	for _, workers := range []int{1, 2, 8, 64} {
		for _, batchSize := range []int{1, 32} {
			synctest.Test(t, func(t *testing.T) {
				slow := each(func(context.Context, int) error { time.Sleep(time.Millisecond); return nil })
				loader := must(ingest.NewLoader(numbers(4, 160), slow, ingest.Options{BatchSize: batchSize, Workers: workers}))
				take(t, loader, 0, all)
				if got, want := loader.Stats().Elapsed, 640*time.Millisecond/time.Duration(workers); got != want {
					t.Errorf("%d workers on batches of %d took %v, want %v", workers, batchSize, got, want)
				}
			})
		}
	}
}

func TestReadersWaitForSlowFilesTogether(t *testing.T) {
	for readers, want := range map[int]time.Duration{3: 33 * time.Second, 0: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			src := hooked{numbers(132, 1), func(context.Context, int) error { time.Sleep(time.Second); return nil }}
			loader := numberLoader(src, ingest.Options{Shuffle: true, Readers: readers})
			take(t, loader, 0, all)
			// One more is the file whose turn it is.
			if got := loader.Stats().Elapsed; got != want {
				t.Errorf("Readers %d: took %v, want %v", readers, got, want)
			}
		})
	}
}

func TestPartsAreReadAheadAsFarAsTheirOwnPagesAllow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mib = 1 << 20
		files := numbers(60, 1)
		parts := slices.Clone(files.Parts())
		for i := range parts {
			parts[i].Memory = 8*mib + when[int64](i >= 56, 32*mib)
		}
		start, began := time.Now(), make([]time.Duration, len(parts))
		src := hooked{relisted{files, parts}, func(_ context.Context, n int) error {
			began[n] = time.Since(start) / time.Second
			time.Sleep(time.Second)
			return nil
		}}
		take(t, numberLoader(src, ingest.Options{}), 0, all)
		// The largest part and the default's 64 MiB have room for ten of the mean size, or two of the largest.
		if began[9] != 0 || began[10] != 1 || began[58] != began[56]+1 {
			t.Errorf("the parts were begun in the seconds %d", began)
		}
	})
}

func TestProgressIsSparingAndEndsAtTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []ingest.Progress
		loader := numberLoader(numbers(2, 500), ingest.Options{BatchSize: 10, Progress: func(p ingest.Progress) { calls = append(calls, p) }})
		for range loader.Epoch(t.Context(), 7) {
			time.Sleep(10 * time.Millisecond)
		}
		if n := len(calls); n < 10 || n > 11 || calls[n-1].String() != "epoch 7: 100 of 100 batches" {
			t.Errorf("in one second: %v", calls)
		}
	})
}

func TestAWrongCountIsAnErrorAndNotALoss(t *testing.T) {
	_, err := drain(t.Context(), numberLoader(relist(numbers(1, 10), func(p *ingest.Part) { p.Records-- }), ingest.Options{Drop: ingest.Drop{Share: 1}}))
	if mentions(t, err, "part-0 has more than the 9 records"); !errors.Is(err, ingest.ErrChanged) {
		t.Errorf("%v is not ErrChanged", err)
	}
	_, err = drain(t.Context(), numberLoader(relist(numbers(1, 10), func(p *ingest.Part) { p.Records++ }), ingest.Options{}))
	mentions(t, err, "part-0: record 10 and all after it are lost", "expected 11")
}

func TestRecordsGoesOnAfterDamage(t *testing.T) {
	var got []any
	src := ingesttest.Memory([]int{1, 2, 3}, []int{4, 5, 6}, []int{7}).BadRecord(0, 1, errSmudged).Cut(1, 1, errSmudged)
	for n, err := range ingest.Records(t.Context(), src) {
		if got = append(got, n); err != nil {
			got[len(got)-1] = err.Error()
		}
	}
	want := []any{1, "ingest: part-0: record 1: smudged", 3, 4, "ingest: part-1: record 1 and all after it are lost: smudged", 7}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A quitter ends each part without a word once its context has ended.
type quitter struct{ ingest.Source[int] }

func (q quitter) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[int], error] {
	return func(yield func(ingest.Record[int], error) bool) {
		for record, err := range q.Source.Read(ctx, part, from, pool) {
			if ctx.Err() != nil || !yield(record, err) {
				return
			}
		}
	}
}

func TestRecordsDoesNotTakeCancellingForTheEnd(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range ingest.Records(ctx, quitter{numbers(2, 5)}) {
		errs = append(errs, err)
		cancel()
	}
	if !slices.Equal(errs, []error{nil, context.Canceled}) {
		t.Errorf("got %v", errs)
	}
}

func TestAFinishedBatchDoesNotWaitForTheNextRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := hooked{numbers(500, 1), func(_ context.Context, n int) error {
			time.Sleep(when(n == 495, time.Hour))
			return nil
		}}
		loader := numberLoader(src, ingest.Options{BatchSize: 10})
		for epoch := range 2 { // a warm loader builds many small batches at a time
			start := time.Now()
			for batch := range loader.Epoch(t.Context(), epoch) {
				if batch.Data[0] < 490 && time.Since(start) > 0 {
					t.Fatalf("epoch %d: %v came after %v", epoch, batch.Data, time.Since(start))
				}
			}
		}
	})
}
