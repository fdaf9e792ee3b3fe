package profile

import (
	"bytes"
	"context"
	"io"
	"reflect"
	"runtime"
	runtimepprof "runtime/pprof"
	"slices"
	"strings"
	"time"

	pprof "github.com/google/pprof/profile"
)

// Heap records the change in live memory over a capture, as "heap.pprof". It
// runs a garbage collection at each end. Like [Allocs], it samples at
// [runtime.MemProfileRate], by default once for each 512 KiB allocated.
func Heap() Recorder { return local("heap", nil) }

// Allocs records what is allocated during a capture, as "allocs.pprof".
func Allocs() Recorder { return local("allocs", nil) }

// Goroutines records the stacks of all goroutines at the end of a capture, as
// "goroutine.pprof".
func Goroutines() Recorder { return local("goroutine", nil) }

// Mutex records the delay that lock holders cause during a capture, as
// "mutex.pprof". If the program has set a sampling fraction, that is used and
// left alone; if not, every contention is sampled while the capture lasts.
func Mutex() Recorder {
	return local("mutex", func() func() {
		if runtime.SetMutexProfileFraction(-1) > 0 {
			return func() {}
		}
		runtime.SetMutexProfileFraction(1)
		return func() { runtime.SetMutexProfileFraction(0) }
	})
}

// Block records the time that goroutines spend blocked during a capture, as
// "block.pprof". It takes one sample for each interval spent blocked, and turns
// sampling off afterwards; 10µs suits most programs.
//
// The runtime does not tell its sampling rate, so a program that sets its own
// passes 0, which leaves the rate alone. One of up to a millisecond is noticed
// and left alone in any case.
func Block(interval time.Duration) Recorder {
	return local("block", func() func() {
		if interval <= 0 || samplesBlocking() {
			return func() {}
		}
		runtime.SetBlockProfileRate(int(interval))
		return func() { runtime.SetBlockProfileRate(0) }
	})
}

// samplesBlocking blocks for a moment, and reports whether that was noticed.
func samplesBlocking() bool {
	count := func() (events int64) {
		var records []runtime.BlockProfileRecord
		n, ok := runtime.BlockProfile(nil)
		for !ok {
			records = make([]runtime.BlockProfileRecord, n+64)
			n, ok = runtime.BlockProfile(records)
		}
		for _, r := range records[:n] {
			events += r.Count
		}
		return events
	}
	before := count()
	for range 2 { // a wait does not block if the goroutine is descheduled until it is over
		<-time.After(2 * time.Millisecond)
	}
	return count() > before
}

// A snapshotter records one of the profiles that a runtime keeps all the time.
// It writes the difference between two snapshots or, for goroutines, the last.
type snapshotter struct {
	name   string
	enable func() (restore func()) // may be nil
	take   func(ctx context.Context) ([]byte, error)
}

func local(name string, enable func() func()) Recorder {
	return &snapshotter{name: name, enable: enable, take: func(context.Context) ([]byte, error) {
		if name == "heap" || name == "allocs" {
			runtime.GC() // these are as of the last collection
		}
		var data bytes.Buffer
		err := runtimepprof.Lookup(name).WriteTo(&data, 0)
		return data.Bytes(), err
	}}
}

func (s *snapshotter) Kind() string { return s.name + ".pprof" }

func (s *snapshotter) Start(ctx context.Context, w io.Writer) (func(context.Context) error, error) {
	// A snapshot of goroutines is not needed yet, but shows that one can be had.
	before, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	restore := func() {}
	if s.enable != nil {
		restore = s.enable()
	}
	began := time.Now()
	return func(ctx context.Context) error {
		lasted := time.Since(began)
		restore()
		after, err := s.take(ctx)
		if err != nil {
			return err
		}
		p, err := pprof.ParseData(after)
		if err == nil && s.name != "goroutine" {
			p, err = subtract(p, before)
		}
		if err != nil {
			return err
		}
		p.TimeNanos, p.DurationNanos = began.UnixNano(), int64(lasted)
		return p.Write(w)
	}, nil
}

// subtract returns the change from an encoded profile to p, less what profiling
// itself allocated or waited for.
func subtract(p *pprof.Profile, before []byte) (*pprof.Profile, error) {
	base, err := pprof.ParseData(before)
	if err != nil {
		return nil, err
	}
	base.Scale(-1)
	own := reflect.TypeFor[Agent]().PkgPath()
	overhead := []string{
		own + ".(*Agent).", own + ".(*recording).", own + ".(*round).",
		"runtime/pprof.profileWriter", "runtime/pprof.(*Profile).WriteTo",
	}
	for _, q := range []*pprof.Profile{p, base} {
		q.Sample = slices.DeleteFunc(q.Sample, func(s *pprof.Sample) bool {
			return slices.ContainsFunc(functionNames(s), func(name string) bool {
				return slices.ContainsFunc(overhead, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
			})
		})
	}
	return pprof.Merge([]*pprof.Profile{p, base})
}
