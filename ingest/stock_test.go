package ingest_test

import (
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/millrace/millrace/ingest"
)

// liveHeap collects twice, since the second collection empties pools.
func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestWhatALoaderKeepsBetweenEpochsIsLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records, mib = 16, 1 << 20
		var size int
		src := &paged{counts: []int{records}, size: func(id) int { return size }}
		// The one batch holds every record's buffer, so timing plays no part.
		loader := must(ingest.NewLoader(src, keys(idOf, false), ingest.Options{BatchSize: records}))
		start := liveHeap()
		for epoch, c := range []struct{ size, kept int }{
			{mib, 16 * mib},
			{mib, 16 * mib},
			{mib, 16 * mib},
			{mib * 5 / 4, 16 * mib}, // an epoch that needs a little more, or less, changes nothing
			{mib * 3 / 2, 16 * mib},
			{mib / 2, 16 * mib},
			{mib * 3, 48 * mib},
			{100, 0},
		} {
			size = c.size
			take(t, loader, epoch, all)
			if kept := int(liveHeap() - start); kept < c.kept-mib || kept > c.kept+2*mib {
				t.Errorf("after records of %d bytes the loader keeps %d, want %d", size, kept, c.kept)
			}
		}
		runtime.KeepAlive(loader)
	})
}

func TestTheFirstBatchesUseAllTheMemoryThatLaterOnesNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loader := numberLoader(numbers(1, 640), ingest.Options{Prefetch: 2, Workers: 1})
		seen, received := map[*int]bool{}, 0
		for batch, err := range loader.Epoch(t.Context(), 0) {
			check(err)
			if received++; received > 10 {
				synctest.Wait() // a slow step, during which the most batches are built
			}
			if seen[&batch.Data[0]] = true; len(seen) != min(received, 3) {
				t.Fatalf("%d batches lay in %d places", received, len(seen))
			}
			batch.Release()
		}
	})
}
