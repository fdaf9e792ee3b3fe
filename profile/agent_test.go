package profile_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

func TestAgentsStopByThemselvesIfTheDriverDies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 1)
		view, cut := profiletest.Sever(fleet.Dir)
		session := open(t, view, profile.Options{Timeout: 4 * time.Second})
		c, _ := session.Capture(t.Context(), "q", func(context.Context) error {
			cut()
			time.Sleep(3 * time.Second)
			early := fleet.Recorders[0].Recording()
			if time.Sleep(2 * time.Second); !early || fleet.Recorders[0].Recording() {
				t.Errorf("recording 3 s after the driver's death: %v, and after 5 s: %v", early, fleet.Recorders[0].Recording())
			}
			return nil
		})
		if _, err := c.ReadFile("worker-0.cpu.pprof"); err != nil || !errors.Is(c.Failures[0], profile.ErrCutShort) {
			t.Errorf("%v, %v", err, c.Failures)
		}
		if loaded, err := profile.Load(fleet.Dir); err != nil || !strings.Contains(loaded[0].Error, "driver died") {
			t.Errorf("the manifest says %+v, %v", loaded[0], err)
		}
	})
}

func TestStaleSignalsDoNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first run dies whole, with worker 0 recording and the order to start still on file.
		fleet := profiletest.NewFleet(t, 1)
		view, cut := profiletest.Sever(fleet.Dir)
		time.AfterFunc(time.Second, func() { cut(); fleet.Kill(0) })
		first := open(t, view, profile.Options{Workers: 2, Timeout: 2 * time.Second})
		_, _ = first.Capture(t.Context(), "q", nothing)
		_ = first.Close()

		second := open(t, fleet.Dir, profile.Options{Timeout: time.Second})
		fleet.Restart(0)
		if time.Sleep(time.Second); fleet.Recorders[0].Recording() {
			t.Error("a new agent obeyed a dead driver")
		}
		if _, err := second.Capture(t.Context(), "q", nothing); err != nil {
			t.Error(err)
		}
		fleet.Kill(0)
		if _, err := second.Capture(t.Context(), "q", nothing); !errors.Is(err, profile.ErrMissing) {
			t.Errorf("a dead agent's answer was believed: %v", err)
		}
	})
}

func TestWorkerThatAwaitsWorksAndClosesIsRecordedWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := profiletest.NewDir()
		var job sync.WaitGroup
		for worker := range 3 {
			job.Go(func() {
				time.Sleep(time.Duration(worker) * time.Second) // late, but within the timeout
				recorder := new(profiletest.Recorder)
				agent := start(t, dir, worker, recorder)
				name, err := agent.Await(t.Context())
				recorder.Spend(name, time.Second)
				if err := errors.Join(err, agent.Close()); err != nil {
					t.Error(err)
				}
				if _, err := agent.Await(t.Context()); err == nil {
					t.Error("Await succeeded after Close")
				}
			})
		}
		c, err := open(t, dir, profile.Options{Workers: 3}).Capture(t.Context(), "train", func(context.Context) error { job.Wait(); return nil })
		if err != nil {
			t.Fatal(err)
		}
		if s := summarise(t, c, "cpu.pprof"); s.Functions[0] != (profile.Function{Name: "train", Flat: 3e9, Cumulative: 3e9}) || s.Outlier != nil {
			t.Errorf("got %+v", s)
		}
	})
}

func TestPreemptedWorkerKeepsWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := profiletest.NewDir()
		ctx, preempt := context.WithCancelCause(t.Context())
		agent, err := profile.Start(ctx, dir, 0, new(profiletest.Recorder))
		if err != nil {
			t.Fatal(err)
		}
		c, err := open(t, dir, profile.Options{}).Capture(t.Context(), "q", func(context.Context) error {
			preempt(errBoom)
			return agent.Close()
		})
		if !errors.Is(err, profile.ErrCutShort) || !strings.Contains(err.Error(), "worker 0: profile was cut short: boom") || len(c.Files) != 1 {
			t.Errorf("got %v, %v", c.Files, err)
		}
	})
}

func TestRestartedWorkerIsNotLeftWaitingAndLosesNoFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := profiletest.NewDir()
		ctx, preempt := context.WithCancel(t.Context())
		first, err := profile.Start(ctx, dir, 0, new(profiletest.Recorder))
		if err != nil {
			t.Fatal(err)
		}
		unchosen := start(t, dir, 1)
		c, err := open(t, dir, profile.Options{Workers: 2}).Capture(t.Context(), "train", func(ctx context.Context) error {
			preempt()
			_ = first.Close()
			for _, agent := range []*profile.Agent{start(t, dir, 0), unchosen} {
				if name, err := agent.Await(ctx); name != "train" {
					t.Errorf("awaited %q, %v", name, err)
				}
			}
			return nil
		}, 0)
		if !errors.Is(err, profile.ErrLost) || !errors.Is(err, profile.ErrCutShort) || len(c.Files) != 1 {
			t.Errorf("got %v, %v", c.Files, err)
		}
	})
}

func TestAwaitIgnoresTheCaptureOfADeadDriver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 1)
		view, cut := profiletest.Sever(fleet.Dir)
		_, _ = open(t, view, profile.Options{Timeout: time.Second}).Capture(t.Context(), "q", func(context.Context) error { cut(); return nil })
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if name, err := start(t, fleet.Dir, 1).Await(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("awaited %q, %v", name, err)
		}
	})
}

func TestSecondAgentOfAWorkerWaitsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, old, next := profiletest.NewDir(), new(profiletest.Recorder), new(profiletest.Recorder)
		first := start(t, dir, 0, old)
		if err := start(t, dir, 0, next).Close(); !errors.Is(err, profile.ErrBusy) {
			t.Errorf("an agent that never served closed with %v", err)
		}
		start(t, dir, 0, next)
		session := open(t, dir, profile.Options{})
		for _, want := range [][]bool{{true, false}, {false, true}} {
			var got []bool
			_, err := session.Capture(t.Context(), "q", func(context.Context) error {
				got = []bool{old.Recording(), next.Recording()}
				return nil
			})
			if err := errors.Join(err, first.Close()); err != nil || !slices.Equal(got, want) {
				t.Errorf("recording: %v, want %v: %v", got, want, err)
			}
		}
	})
}

// custom is a recorder made of a kind and a function.
type custom struct {
	kind  string
	start func(io.Writer) (func(context.Context) error, error)
}

func (c custom) Kind() string { return c.kind }

func (c custom) Start(_ context.Context, w io.Writer) (func(context.Context) error, error) {
	return c.start(w)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	dir, errOf := profiletest.NewDir(), func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"numbered from 0":     errOf(profile.Start(t.Context(), dir, -1)),
		"no directory":        errOf(profile.Start(t.Context(), profile.Path(""), 0)),
		"two recorders":       errOf(profile.Start(t.Context(), dir, 0, profile.CPU(), profile.CPU())),
		"part of a file name": errOf(profile.Record(t.Context(), dir, "q", nothing, custom{kind: "../x"})),
		"Timeout is negative": errOf(profile.Open(t.Context(), dir, profile.Options{Timeout: -1})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRecorderThatPanicsCostsOnlyItsOwnFile(t *testing.T) {
	faulty := custom{"log", func(io.Writer) (func(context.Context) error, error) {
		return func(context.Context) error { panic(errBoom) }, nil
	}}
	c, err := profile.Record(t.Context(), profiletest.NewDir(), "q", nothing, new(profiletest.Recorder), faulty)
	if !errors.Is(err, errBoom) || !strings.Contains(err.Error(), "worker 0: log: panic: boom") || len(c.Files) != 1 {
		t.Errorf("got %v, %v", c.Files, err)
	}
}
