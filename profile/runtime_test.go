package profile_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	runtimepprof "runtime/pprof"
	"runtime/trace"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

// burn uses 150 ms of the process's CPU time, however loaded the machine is.
func burn() {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano())
	}
	for began, x := used(), 1; used()-began < 150*time.Millisecond || x == 0; {
		for range 1_000_000 {
			x *= 3
		}
	}
}

// first and second give the work of two captures stacks of their own.
//
//go:noinline
func first(work func()) { work() }

//go:noinline
func second(work func()) { work() }

// seesOnlyItsOwn runs the suite on r, and checks that each capture holds at least
// least of its own work, and none of the other's.
func seesOnlyItsOwn(t *testing.T, r profile.Recorder, least int64, work func()) [2]*profile.Capture {
	t.Helper()
	captures := profiletest.TestRecorder(t, r, func(i int) { []func(func()){first, second}[i](work) })
	names := []string{"first", "second"}
	for i, c := range captures {
		s := summarise(t, c, r.Kind())
		if own, other := cumulative(s, names[i]), cumulative(s, names[1-i]); own < least || other != 0 {
			t.Errorf("%s, capture %d: %d of its own work, and %d of the other's", r.Kind(), i, own, other)
		}
	}
	return captures
}

var kept [][]byte

func keep() { kept = append(kept, make([]byte, 16<<20)) }

func TestCPU(t *testing.T) { seesOnlyItsOwn(t, profile.CPU(), int64(30*time.Millisecond), burn) }

func TestHeapIsTheChangeInLiveMemory(t *testing.T) {
	defer func() { kept = nil }()
	seesOnlyItsOwn(t, profile.Heap(), 16<<20, keep)
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "free", func(context.Context) error { kept = nil; return nil }, profile.Heap())
	if err != nil {
		t.Fatal(err)
	}
	if freed := cumulative(summarise(t, c, "heap.pprof"), "keep"); freed > -32<<20 {
		t.Errorf("a change of %d bytes", freed)
	}
}

func TestAllocsCountsGarbageButNotTheProfilersOwn(t *testing.T) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 4096
	for _, c := range seesOnlyItsOwn(t, profile.Allocs(), 16<<20, func() { keep(); kept = nil }) {
		for _, f := range summarise(t, c, "allocs.pprof").Functions {
			if strings.HasPrefix(f.Name, "compress/") {
				t.Errorf("got %+v", f)
			}
		}
	}
}

// contend makes a goroutine wait for a lock, for certain, and waits for that goroutine.
func contend() {
	var mu sync.Mutex
	var waiter sync.WaitGroup
	mu.Lock()
	waiter.Go(func() {
		mu.Lock()
		defer mu.Unlock()
		time.Sleep(20 * time.Millisecond)
	})
	for stacks := make([]byte, 1<<20); !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("[sync.Mutex.Lock")); {
		runtime.Gosched()
	}
	mu.Unlock()
	waiter.Wait()
}

func TestMutexLeavesTheFractionAsItWas(t *testing.T) {
	defer runtime.SetMutexProfileFraction(0)
	seesOnlyItsOwn(t, profile.Mutex(), 1, contend)
	if got := runtime.SetMutexProfileFraction(7); got != 0 {
		t.Errorf("the fraction is %d, and was 0", got)
	}
	profiletest.TestRecorder(t, profile.Mutex(), func(int) {})
	if got := runtime.SetMutexProfileFraction(-1); got != 7 {
		t.Errorf("the fraction is %d, and was 7", got)
	}
}

func TestBlockLeavesTheRateAsItWas(t *testing.T) {
	defer runtime.SetBlockProfileRate(0)
	wait := func() { <-time.After(20 * time.Millisecond) }
	seesOnlyItsOwn(t, profile.Block(time.Microsecond), 1, wait)
	for _, c := range profiletest.TestRecorder(t, profile.Block(0), func(int) { wait() }) {
		if s := summarise(t, c, "block.pprof"); s.Total != 0 {
			t.Errorf("sampling was left on: %+v", s)
		}
	}
	runtime.SetBlockProfileRate(1000)
	profiletest.TestRecorder(t, profile.Block(time.Microsecond), func(int) {})
	seesOnlyItsOwn(t, profile.Block(0), 1, wait) // the program's rate is still in force
}

func park(parked *sync.WaitGroup, end <-chan struct{}) {
	parked.Done()
	<-end
}

func TestGoroutinesAreThoseAtTheEnd(t *testing.T) {
	end := make(chan struct{})
	defer close(end)
	for i, c := range profiletest.TestRecorder(t, profile.Goroutines(), func(int) {
		var parked sync.WaitGroup
		parked.Add(1)
		go park(&parked, end)
		parked.Wait()
	}) {
		if got := cumulative(summarise(t, c, "goroutine.pprof"), "park"); got != int64(i+1) {
			t.Errorf("capture %d has %d", i, got)
		}
	}
}

func TestTraceHoldsItsOwnEvents(t *testing.T) {
	marks := []string{"mark-one", "mark-two"}
	for i, c := range profiletest.TestRecorder(t, profile.Trace(), func(i int) { trace.Log(t.Context(), "test", marks[i]) }) {
		if data, err := c.ReadFile("worker-0.trace"); err != nil || !bytes.Contains(data, []byte(marks[i])) || bytes.Contains(data, []byte(marks[1-i])) {
			t.Errorf("capture %d: %v", i, err)
		}
	}
}

func TestProgramsOwnProfileIsUnharmed(t *testing.T) {
	var own bytes.Buffer
	if err := errors.Join(runtimepprof.StartCPUProfile(&own), trace.Start(io.Discard)); err != nil {
		t.Skip("the test binary is profiling:", err)
	}
	defer trace.Stop()
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(context.Context) error { return errBoom }, profile.CPU(), profile.Trace())
	if !errors.Is(err, profile.ErrBusy) || errors.Is(err, errBoom) || len(c.Failures) != 2 || !trace.IsEnabled() {
		t.Error(err)
	}
	burn()
	runtimepprof.StopCPUProfile()
	if p, err := pprof.Parse(&own); err != nil || !strings.Contains(p.String(), "profile_test.burn") {
		t.Errorf("the program's profile ended early: %v", err)
	}
}

func TestProfileThatTheProgramStartsMeanwhileIsUnharmed(t *testing.T) {
	var own bytes.Buffer
	defer runtimepprof.StopCPUProfile()
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(context.Context) error {
		runtimepprof.StopCPUProfile()
		return runtimepprof.StartCPUProfile(&own)
	})
	if !errors.Is(err, profile.ErrCutShort) || len(c.Files) != 1 || runtimepprof.StartCPUProfile(io.Discard) == nil {
		t.Error(err)
	}
}

func TestTraceThatTheProgramStopsIsCutShort(t *testing.T) {
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", func(context.Context) error { trace.Stop(); return nil }, profile.Trace())
	if !errors.Is(err, profile.ErrCutShort) || len(c.Files) != 1 {
		t.Error(err)
	}
}

// The runtime drops the errors of writing a CPU profile.
func TestFullDiskIsAnError(t *testing.T) {
	dir, cut := profiletest.Sever(profiletest.NewDir())
	c, _ := profile.Record(t.Context(), dir, "q", func(context.Context) error { cut(); return nil })
	if len(c.Files) != 0 || len(c.Failures) != 1 || !strings.Contains(c.Failures[0].Text, "cut off") {
		t.Errorf("got %+v", c)
	}
}
