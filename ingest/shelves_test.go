package ingest_test

import (
	"runtime"
	"testing"

	"github.com/millrace/millrace/ingest"
)

func TestBuffersThatAnEpochDidNotNeedAreLetGo(t *testing.T) {
	const large = 16 << 20
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the second collection empties pools
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	size := large
	src := &paged{counts: []int{1}, size: func(id) int { return size }}
	loader := must(ingest.NewLoader(src, keys(idOf, true), ingest.Options{}))
	take(t, loader, 0, all)
	size = 100
	take(t, loader, 1, all)
	held := live()
	take(t, loader, 2, all)
	if freed := held - live(); freed < large/2 {
		t.Errorf("%d bytes were freed, want the buffer of %d", freed, large)
	}
	runtime.KeepAlive(loader)
}
