package ingest_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

// mostAhead runs an epoch in a synctest bubble, stalling after each batch until
// the loader stands still. It returns the most bytes that were read and not received.
func mostAhead[B any](t tb, loader *ingest.Loader[B], read func() int64) (most int64) {
	t.Helper()
	for batch, err := range loader.Epoch(t.Context(), 0) {
		if err != nil {
			t.Fatalf("%v", err)
		}
		synctest.Wait()
		most = max(most, read()-loader.Stats().Bytes)
		batch.Release()
	}
	return most
}

func TestAStalledConsumerKeepsTheLoaderInItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const budget = 192 << 10
		records := rapid.SampledFrom([]int{1, 30, 600}).Draw(t, "records")
		src := &paged{
			counts:    repeat(600/records, records),
			size:      func(r id) int { return 500 + (r.Part+int(r.Index))*7919%2000 },
			perPage:   rapid.SampledFrom([]int{1, 3}).Draw(t, "per page"),
			uncounted: records > 1 && rapid.Bool().Draw(t, "uncounted"),
			unpooled:  rapid.Bool().Draw(t, "unpooled"),
			unsized:   rapid.Bool().Draw(t, "unsized"),
		}
		o := drawSpeed(t, ingest.Options{BatchSize: 16, Shuffle: rapid.Bool().Draw(t, "shuffle"), Window: 128 << 10}, 0)
		o.Budget, o.Prefetch = budget, rapid.SampledFrom([]int{0, 1000}).Draw(t, "deep prefetch")
		rapid.SyncTest(t, func(t *rapid.T) {
			loader := must(ingest.NewLoader(src, ingest.Slices[[]byte](), o))
			// The loader learns of memory that is not from the pool only after each read.
			if ahead := mostAhead(t, loader, src.yielded.Load); ahead > budget+when(src.unpooled, int64(budget/4)) || ahead == 0 {
				t.Fatalf("%d bytes were read ahead", ahead)
			}
		})
	})
}

func TestRecordsThatStateNoSizeAreMeasured(t *testing.T) {
	o := ingest.Options{Shuffle: true, Window: 64 << 10}
	var want [][]ingest.Key
	for _, unsized := range []bool{false, true} {
		loader := (&paged{counts: repeat(3, 200), size: fixed(1000), perPage: 7, unpooled: true, unsized: unsized}).dataset(false).open(t, o)
		got := take(t, loader, 0, all)
		if !unsized {
			want = got
		}
		if sameBatches(t, got, want); loader.Stats().Bytes != 600_000 {
			t.Errorf("unsized %t: the records had %d bytes", unsized, loader.Stats().Bytes)
		}
	}
}

func TestEveryFormatStaysInTheBudgetWithAStalledConsumer(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			disk := ingesttest.CountingFS(f.create(t, layout{shards: 16, records: 20, size: 50_000}))
			d := f.open(t.Context(), disk)
			for _, shuffle := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					const budget, readBuffer = 3 << 20, 128 << 10
					before := disk.BytesRead()
					// An odd seed keeps the records until the batch is handed over.
					loader := d.open(t, ingest.Options{BatchSize: 8, Shuffle: shuffle, Seed: 1, Window: 2 << 20, Budget: budget, Prefetch: 1000})
					pages := slices.MaxFunc(d.parts, func(a, b ingest.Part) int { return int(a.Memory - b.Memory) }).Memory
					read := func() int64 { return disk.BytesRead() - before - readBuffer*max(disk.OpenFiles(), 1) }
					if ahead := mostAhead(t, loader, read); ahead > budget+pages {
						t.Errorf("shuffle %t: %d bytes were read ahead, with pages of %d", shuffle, ahead, pages)
					}
				})
			}
		})
	}
}

func TestRecordsLargerThanTheBudgetPassOneAtATime(t *testing.T) {
	const huge, budget = 1 << 20, 64 << 10
	for _, shuffle := range []bool{false, true} {
		for _, records := range []int{1, 8} {
			synctest.Test(t, func(t *testing.T) {
				src := &paged{counts: repeat(32/records, records), size: fixed(huge)}
				o := ingest.Options{BatchSize: 4, Shuffle: shuffle, Window: budget / 2, Budget: budget}
				loader := must(ingest.NewLoader(src, keys(idOf, true), o))
				var ahead int64
				allocated := allocations(func() { ahead = mostAhead(t, loader, src.yielded.Load) })
				if got := loader.Stats().Records; got != 32 || allocated > 6*huge || ahead == 0 {
					t.Errorf("shuffle %t, %d in a part: %d records took %d bytes", shuffle, records, got, allocated)
				}
			})
		}
	}
}

// allocations returns the bytes that f allocates.
func allocations(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestABatchLargerThanTheBudgetIsStillBuilt(t *testing.T) {
	src := &paged{counts: repeat(3, 50), size: fixed(1000)}
	loader := must(ingest.NewLoader(src, ingest.Slices[[]byte](), ingest.Options{BatchSize: 100, Budget: 4000}))
	if records := must(drain(t.Context(), loader)); len(records) != 150 {
		t.Errorf("got %d records", len(records))
	}
}

func TestABudgetTooSmallForTheWindowIsRefused(t *testing.T) {
	o := ingest.Options{Shuffle: true, Budget: 100 << 20}
	_, err := ingest.NewLoader(numbers(2, 5), ingest.Slices[int](), o)
	mentions(t, err, "a budget of 100 MiB", "raise Options.Budget to 167772160 (160 MiB)")

	o.Budget = 160 << 20
	must(ingest.NewLoader(numbers(2, 5), ingest.Slices[int](), o))
	o.Budget = 1 << 20 // a folder has no window
	must(ingest.NewLoader(numbers(10, 1), ingest.Slices[int](), o))
}

func TestAWarmLoaderReusesItsMemory(t *testing.T) {
	for _, copies := range []bool{false, true} {
		src := &paged{counts: repeat(4, 500), size: func(r id) int { return 20_000 + int(r.Index)*7919%60_000 }}
		loader := must(ingest.NewLoader(src, keys(idOf, copies), ingest.Options{Shuffle: true, Window: 4 << 20, Budget: 6 << 20}))
		take(t, loader, 0, all)
		// So tight a budget trades buffers of one size for another: a twentieth of the bytes, more or less by timing.
		if allocated := allocations(func() { take(t, loader, 1, all) }); allocated > uint64(loader.Stats().Bytes)/3 {
			t.Errorf("copies %t: an epoch of %d bytes allocated %d", copies, loader.Stats().Bytes, allocated)
		}
	}
}

func TestABatchStaysValidUntilItIsReleased(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		src := &paged{counts: repeat(5, 60), size: fixed(100), perPage: rapid.SampledFrom([]int{1, 7}).Draw(t, "per page")}
		o := drawOrder(t)
		loader := must(ingest.NewLoader(src, ingest.Slices[[]byte](), drawSpeed(t, o, 0)))
		type held struct {
			batch ingest.Batch[[][]byte]
			ids   []id
		}
		idsOf := func(records [][]byte) (ids []id) {
			for _, record := range records {
				ids = append(ids, idOf(record))
			}
			return ids
		}
		var kept []held
		var released []ingest.Batch[[][]byte]
		every, n := rapid.IntRange(1, 9).Draw(t, "hold every"), 0
		for epoch := range 3 {
			for batch, err := range loader.Epoch(t.Context(), epoch) {
				check(err)
				if n++; n%every == 0 {
					kept = append(kept, held{batch, idsOf(batch.Data)})
					continue
				}
				// Releasing again must not take back what has been lent anew since.
				released = append(released[max(len(released)-8, 0):], batch)
				for _, batch := range released {
					batch.Release()
				}
			}
		}
		for i, h := range kept {
			if got := idsOf(h.batch.Data); !slices.Equal(got, h.ids) {
				t.Fatalf("held batch %d was %v, and is now %v", i, h.ids, got)
			}
		}
	})
}

func TestARecordOverTheLimitIsRefusedBeforeItIsAllocated(t *testing.T) {
	src := &paged{counts: []int{3}, size: func(r id) int { return 16 + when(r.Index == 2, 4<<30) }}
	var err error
	allocated := allocations(func() {
		_, err = drain(t.Context(), must(ingest.NewLoader(src, ingest.Slices[[]byte](), ingest.Options{})))
	})
	if mentions(t, err, "part-0: record 2", "MaxRecord"); !errors.Is(err, ingest.ErrTooLarge) || allocated > 1<<20 {
		t.Errorf("%v, after allocating %d bytes", err, allocated)
	}
}

func TestPrefetchBoundsTheBatchesBuiltAhead(t *testing.T) {
	for _, prefetch := range []int{1, 2, 7} {
		synctest.Test(t, func(t *testing.T) {
			built := make(chan struct{}, 1000)
			loader := must(ingest.NewLoader(numbers(2, 500), each(func(context.Context, int) error {
				built <- struct{}{}
				return nil
			}), ingest.Options{BatchSize: 10, Prefetch: prefetch}))
			most := 0
			for range loader.Epoch(t.Context(), 0) {
				synctest.Wait()
				most = max(most, len(built)/10-int(loader.Stats().Batches))
			}
			if most < 1 || most > prefetch {
				t.Errorf("with Prefetch %d, up to %d batches were ahead", prefetch, most)
			}
		})
	}
}
