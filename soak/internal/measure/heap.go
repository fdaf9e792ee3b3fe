package measure

import (
	"maps"
	"math"
	"runtime"
	"runtime/metrics"
	"time"
)

// A Heap measures this process's live heap. The zero value is ready.
type Heap struct{ collected time.Time }

// Live collects garbage, and returns the bytes that survive. The runtime's own
// figure is as of the last collection, which in a program that allocates little
// comes only when the heap has doubled: a leak would look like a single step.
//
// A sync.Pool lets go of its contents at the second collection. So at rest there
// are two, or else the figure would leap whenever another happened to come first,
// and creep back as the pools' buffers grew again.
func (h *Heap) Live(atRest bool) float64 {
	if atRest {
		mark()
	}
	mark()
	h.collected = time.Now()
	return float64(readMetric("/gc/heap/live:bytes"))
}

// mark forces a collection. It does not wait for the sweep, which runtime.GC does
// between turns of every other goroutine, so that in a busy process it takes seconds.
func mark() {
	const forced = "/gc/cycles/forced:gc-cycles"
	before, swept := readMetric(forced), make(chan struct{})
	go func() {
		runtime.GC()
		close(swept)
	}()
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for marked := false; !marked; {
		select {
		case <-swept:
			marked = true
		case <-poll.C:
			marked = readMetric(forced) > before
		}
	}
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// BySite estimates the live bytes of each allocation site, from the runtime's heap profile.
func (h *Heap) BySite() Breakdown {
	if time.Since(h.collected) > time.Millisecond {
		runtime.GC() // publishes the profile
	}
	records := profile(func(p []runtime.MemProfileRecord) (int, bool) { return runtime.MemProfile(p, false) })
	sites, certainty, namer := Breakdown{}, map[string]float64{}, newNamer()
	for _, r := range records {
		if name := namer.name(r.Stack()); name != "" && r.InUseObjects() > 0 {
			// An object is sampled with a probability that rises with its size.
			objects, bytes := float64(r.InUseObjects()), float64(r.InUseBytes())
			chance := -math.Expm1(-bytes / objects / float64(runtime.MemProfileRate))
			sites[name] += bytes / chance
			certainty[name] += objects + chance
		}
	}
	// One small object that happens to be sampled would pass for half a mebibyte.
	maps.DeleteFunc(sites, func(name string, _ float64) bool { return certainty[name] < 1.5 })
	return sites
}
