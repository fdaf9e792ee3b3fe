package profile_test

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

func TestFunctionRunsOnlyWhileEveryWorkerRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 4)
		// Both are slower than the timeout: a worker that beats is not given up.
		fleet.Recorders[2].SetFaults(profiletest.Faults{StartDelay: 5 * time.Second, StopDelay: 7 * time.Second})
		var last profile.Progress
		session := open(t, fleet.Dir, profile.Options{Workers: 4, Timeout: time.Second, Progress: func(p profile.Progress) { last = p }})

		files := map[string]bool{}
		for range 2 {
			c, err := session.Capture(t.Context(), "q1", func(context.Context) error {
				for _, r := range fleet.Recorders {
					r.Spend("first", time.Second)
				}
				time.Sleep(10 * time.Second)
				for _, r := range fleet.Recorders {
					r.Spend("last", time.Second)
				}
				return nil
			})
			if err != nil || c.Elapsed != 10*time.Second {
				t.Fatalf("%v, after %v", err, c.Elapsed)
			}
			if total := summarise(t, c, "cpu.pprof").Total; total != int64(8*time.Second) {
				t.Errorf("recorded %v of 8s", time.Duration(total))
			}
			for _, f := range c.Files {
				data, err := c.ReadFile(f.Name())
				files[path.Join(c.Dir(), f.Name())] = err == nil && int64(len(data)) == f.Bytes
			}
		}
		if len(files) != 8 || !files["/q1/worker-0.cpu.pprof"] || !files["/q1-2/worker-3.cpu.pprof"] {
			t.Errorf("got %v", files)
		}
		if want := (profile.Progress{Name: "q1", Finishing: true, Done: 4, Total: 4}); last != want || last.String() != "q1: finishing, 4 of 4 workers" {
			t.Errorf("last progress: %+v", last)
		}
	})
}

func TestWorkerAtFaultIsNamedAndTheOthersAreKept(t *testing.T) {
	type fleet = *profiletest.Fleet
	faults := func(f profiletest.Faults) func(fleet) { return func(fl fleet) { fl.Recorders[1].SetFaults(f) } }
	kill := func(f fleet) { f.Kill(1) }
	for name, c := range map[string]struct {
		before, during func(fleet)
		want           string
		is             error
		runs           bool
	}{
		"missing":        {before: kill, want: "no agent answered in 1s", is: profile.ErrMissing},
		"fails to start": {before: faults(profiletest.Faults{StartErr: errBoom}), want: "cpu.pprof: cannot start: boom"},
		"never starts":   {before: faults(profiletest.Faults{StartDelay: time.Hour}), want: "cpu.pprof: cannot start: context deadline exceeded"},
		"dies starting": {before: func(f fleet) {
			faults(profiletest.Faults{StartDelay: time.Hour})(f)
			time.AfterFunc(time.Second, func() { kill(f) })
		}, want: "lost during the capture: silent for 1s", is: profile.ErrLost},
		"dies":          {during: kill, want: "lost during the capture: silent for 1s", is: profile.ErrLost, runs: true},
		"restarts":      {during: func(f fleet) { f.Restart(1) }, want: "lost during the capture: it restarted", is: profile.ErrLost, runs: true},
		"fails to stop": {during: faults(profiletest.Faults{StopErr: errBoom}), want: "cpu.pprof: boom", runs: true},
		"never stops":   {during: faults(profiletest.Faults{StopDelay: time.Hour}), want: "cpu.pprof: context deadline exceeded", runs: true},
		"empty file":    {during: faults(profiletest.Faults{Content: []byte{}}), want: "cpu.pprof: profile is empty", is: profile.ErrEmpty, runs: true},
		"not a profile": {during: faults(profiletest.Faults{Content: []byte("junk")}), want: "cpu.pprof: parsing profile", runs: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet := profiletest.NewFleet(t, 3)
				session := open(t, fleet.Dir, profile.Options{Workers: 3, Timeout: time.Second, RecorderTimeout: 3 * time.Second})
				if c.before != nil {
					c.before(fleet)
				}
				ran := false
				capture, err := session.Capture(t.Context(), "q", func(context.Context) error {
					if ran = true; c.during != nil {
						c.during(fleet)
					}
					return nil
				})
				failure, _ := errors.AsType[*profile.WorkerError](err)
				if failure == nil || failure.Worker != 1 || !strings.Contains(err.Error(), "worker 1: "+c.want) || c.is != nil && !errors.Is(err, c.is) {
					t.Fatalf("got %v, want %q", err, c.want)
				}
				if errors.Is(err, profile.ErrBusy) || ran != c.runs || !slices.Equal(workersOf(capture), []int{0, 2}) || len(capture.Merged) != 1 {
					t.Errorf("ran: %v; kept %v; %v", ran, capture.Files, err)
				}
				if loaded, err := profile.Load(fleet.Dir); err != nil || loaded[0].Failures[0].Error() != failure.Error() {
					t.Errorf("the manifest says %v, %v", loaded[0].Failures, err)
				}

				fleet.Restart(1)
				fleet.Recorders[1].SetFaults(profiletest.Faults{})
				if _, err := session.Capture(t.Context(), "q", nothing); err != nil {
					t.Errorf("the next capture: %v", err)
				}
			})
		})
	}
}

func TestManyWorkersWithOneProblemShareALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 3)
		fleet.Kill(1)
		_, err := open(t, fleet.Dir, profile.Options{Workers: 9, Timeout: time.Second}).Capture(t.Context(), "q", nothing)
		const want = `profile: capture "q": not run, as not every recorder started; workers 1, 3-8: no agent answered in 1s`
		if err == nil || err.Error() != want {
			t.Error(err)
		}
	})
}

func TestThousandWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 1000)
		c, err := open(t, fleet.Dir, profile.Options{Workers: 1000}).Capture(t.Context(), "q", func(context.Context) error {
			for _, r := range fleet.Recorders {
				r.Spend("scan", time.Second)
			}
			fleet.Recorders[617].Spend("spill", time.Second)
			return nil
		})
		if err != nil || len(c.Files) != 1000 {
			t.Fatal(err)
		}
		if s := summarise(t, c, "cpu.pprof"); s.Total != int64(1001*time.Second) || s.Outlier.Worker != 617 {
			t.Errorf("got %+v, with outlier %+v", s, s.Outlier)
		}
	})
}

func TestOnlyChosenWorkersRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 4)
		fleet.Kill(0)
		session := open(t, fleet.Dir, profile.Options{Workers: 4})
		c, err := session.Capture(t.Context(), "q", func(context.Context) error {
			if time.Sleep(time.Second); fleet.Recorders[2].Recording() {
				return errBoom
			}
			return nil
		}, 3, 1, 3)
		if err != nil || !slices.Equal(workersOf(c), []int{1, 3}) {
			t.Errorf("got %v, %v", c.Files, err)
		}
		if _, err := session.Capture(t.Context(), "q", nothing, 4); err == nil || !strings.Contains(err.Error(), "no worker 4") {
			t.Error(err)
		}
	})
}

func TestProfilesAreKeptHoweverTheFunctionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 2)
		session := open(t, fleet.Dir, profile.Options{Workers: 2})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, c := range []struct {
			f    func(context.Context) error
			want error
		}{
			{func(context.Context) error { return errBoom }, errBoom},
			{func(context.Context) error { panic(errBoom) }, errBoom},
			{func(ctx context.Context) error { _, err := session.Capture(ctx, "nested", nothing); return err }, profile.ErrBusy},
			{func(ctx context.Context) error { cancel(); return ctx.Err() }, context.Canceled},
		} {
			capture, err := session.Capture(ctx, "q", c.f)
			if !errors.Is(err, c.want) || len(capture.Files) != 2 || len(capture.Failures) != 0 || capture.Error == "" {
				t.Errorf("got %+v, %v; want %v", capture, err, c.want)
			}
		}
	})
}

func TestCancelledCaptureDoesNotWaitLongForASlowWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 2)
		fleet.Recorders[1].SetFaults(profiletest.Faults{StopDelay: time.Minute})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		c, err := open(t, fleet.Dir, profile.Options{Workers: 2}).Capture(ctx, "q", nothing)
		if took := time.Since(began); took != 6*time.Second || !errors.Is(err, context.DeadlineExceeded) || !slices.Equal(workersOf(c), []int{0}) {
			t.Errorf("after %v: %v", took, err)
		}
	})
}

func TestOneSessionAtATime(t *testing.T) {
	for _, dir := range []profile.Dir{profiletest.NewDir(), profile.Path(t.TempDir())} {
		first := open(t, dir, profile.Options{})
		if _, err := profile.Open(t.Context(), dir, profile.Options{}); !errors.Is(err, profile.ErrBusy) {
			t.Error(err)
		}
		if err := errors.Join(first.Close(), first.Close()); err != nil {
			t.Error(err)
		}
		if _, err := first.Capture(t.Context(), "q", nothing); err == nil {
			t.Error("a closed session took a capture")
		}
		open(t, dir, profile.Options{})
	}
}

// BenchmarkCapture is the time that a capture adds on a local disk, with recorders that take none.
func BenchmarkCapture(b *testing.B) {
	const workers = 16
	dir := profile.Path(b.TempDir())
	for worker := range workers {
		start(b, dir, worker, new(profiletest.Recorder))
		time.Sleep(time.Millisecond) // real workers do not poll in step
	}
	session := open(b, dir, profile.Options{Workers: workers})
	var slowest time.Duration
	for b.Loop() {
		began := time.Now()
		if _, err := session.Capture(b.Context(), "q", nothing); err != nil {
			b.Fatal(err)
		}
		slowest = max(slowest, time.Since(began))
	}
	b.ReportMetric(float64(slowest), "slowest-ns")
}
