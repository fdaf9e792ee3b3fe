package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
)

// every returns n faults of a kind that strike all workers, a minute apart.
func every(n int, kind clustertest.Kind) (script []clustertest.Fault) {
	for i := range n {
		script = append(script, clustertest.Fault{At: time.Duration(i+1) * time.Minute, Kind: kind, Rank: clustertest.AnyRank})
	}
	return script
}

func TestEachKindOfEndHasItsOwnBudget(t *testing.T) {
	none := cluster.Retry{Failures: cluster.Never, OutOfMemory: cluster.Never, Preemptions: cluster.Never}
	for _, test := range []struct {
		kind   clustertest.Kind
		cause  cluster.State
		budget func(*cluster.Retry) *int
	}{
		{clustertest.Preempt, cluster.Preempted, func(r *cluster.Retry) *int { return &r.Preemptions }},
		{clustertest.Partition, cluster.Lost, func(r *cluster.Retry) *int { return &r.Preemptions }},
		{clustertest.OutOfMemory, cluster.OutOfMemory, func(r *cluster.Retry) *int { return &r.OutOfMemory }},
		{clustertest.Crash, cluster.Failed, func(r *cluster.Retry) *int { return &r.Failures }},
	} {
		for _, requeue := range []bool{false, true} {
			for _, budget := range []int{5, 4} {
				t.Run(fmt.Sprint(test.kind, " requeue=", requeue, " budget=", budget), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						b := newFake(t, clustertest.Options{Script: every(5, test.kind), Requeue: requeue})
						retry := none
						*test.budget(&retry) = budget
						job := submit(t, b, newCounter(1, 10*time.Minute).Task, upTo(1), cluster.Options{Retry: retry})
						if budget == 5 {
							checkSquares(t, job)
							if p := progress(t, job.Handle); p.Attempts != 6 || p.Failures+p.OutOfMemory+p.Preemptions != 5 {
								t.Errorf("got %+v, want five charges", p)
							}
							return
						}
						want := test.cause
						if requeue && want == cluster.Lost {
							want = cluster.Preempted // All that the new process knows is that it was restarted.
						}
						err := job.Wait(t.Context())
						if e := inputError(t, err); !errors.Is(err, cluster.ErrFailed) || e.Cause != want || e.Attempts != 5 {
							t.Errorf("got %v, want the fifth end as %v", err, want)
						}
					})
				})
			}
		}
	}
}

func TestAnAttemptThatNeverStartedIsFree(t *testing.T) {
	opts := clustertest.Options{Script: every(8, clustertest.Preempt), PullDelay: time.Hour}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, opts)
		job := submit(t, b, square, upTo(1), cluster.Options{Retry: cluster.Retry{Preemptions: cluster.Never}})
		checkSquares(t, job)
		if p := progress(t, job.Handle); p.Attempts != 1 || p.Preemptions != 0 || len(job.Processes()) != 9 {
			t.Errorf("got %+v from %d processes, want one attempt from nine", p, len(job.Processes()))
		}
	})
}

func TestACauseOutlivesAReplacementThatNeverStarted(t *testing.T) {
	script := []clustertest.Fault{{At: 10 * time.Minute, Kind: clustertest.OutOfMemory}, {At: 10*time.Minute + 10*time.Second}}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: script, StartDelay: time.Minute})
		job := submit(t, b, newCounter(1, 20*time.Minute).Task, upTo(1), cluster.Options{})
		checkSquares(t, job)
		if p := progress(t, job.Handle); p.OutOfMemory != 1 || p.Preemptions != 0 || len(job.Processes()) != 3 {
			t.Errorf("got %+v from %d processes", p, len(job.Processes()))
		}
	})
}

func TestALongTaskIsStillRetriedWithGrowingPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		var starts []time.Time
		task := cluster.NewTask("long", func(ctx context.Context, _ int) (int, error) {
			starts = append(starts, time.Now())
			if err := sleep(ctx, 20*time.Minute); err != nil || cluster.Self(ctx).Attempt <= 4 {
				return 0, errors.New("not yet")
			}
			return 0, nil
		})
		retry := cluster.Retry{Failures: 4, Backoff: time.Second, MaxBackoff: 4 * time.Second}
		checkSquares(t, submit(t, b, task, upTo(1), cluster.Options{Retry: retry}))
		for i, want := range []float64{1, 2, 4, 4} {
			if pause := (starts[i+1].Sub(starts[i]) - 20*time.Minute).Seconds(); pause < 0.75*want || pause > 1.26*want {
				t.Errorf("pause %d was %v s, want about %v", i, pause, want)
			}
		}
	})
}

func TestWhatBecomesOfAnInputThatFails(t *testing.T) {
	for name, test := range map[string]struct {
		fail     func(context.Context) error
		attempts int
		message  string
	}{
		"error": {func(context.Context) error { return errors.New("planted") }, 4, "planted"},
		"permanent": {func(context.Context) error {
			return fmt.Errorf("at heart: %w", cluster.Permanent(errors.New("planted")))
		}, 1, "at heart: planted"},
		"panic":     {func(context.Context) error { panic("planted") }, 4, "retry_test.go"},
		"goexit":    {func(context.Context) error { runtime.Goexit(); return nil }, 4, "Goexit"},
		"timeout":   {func(ctx context.Context) error { return sleep(ctx, time.Hour) }, 4, "timed out after 1m0s"},
		"cut short": {func(ctx context.Context) error { <-ctx.Done(); return nil }, 4, "timed out after 1m0s"},
		"deaf":      {func(context.Context) error { time.Sleep(10 * time.Minute); return nil }, 4, "still running 20s after its timeout"},
	} {
		for _, onError := range []cluster.OnError{cluster.Stop, cluster.Drop, cluster.Keep} {
			t.Run(fmt.Sprint(name, " ", onError), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					b := newFake(t, clustertest.Options{})
					var runs atomic.Int32
					task := cluster.NewTask("third", func(ctx context.Context, i int) (int, error) {
						if i != 2 {
							return i * i, nil
						}
						runs.Add(1)
						return 0, test.fail(ctx)
					})
					job := submit(t, b, task, upTo(5), cluster.Options{Workers: 1, ChunkSize: 5, OnError: onError, Timeout: time.Minute})
					var got []string
					for v, err := range job.Results(t.Context()) {
						if err == nil {
							got = append(got, fmt.Sprint(v))
							continue
						}
						e := inputError(t, err)
						if e.Index != 2 || e.Attempts != test.attempts || !strings.Contains(e.Message, test.message) {
							t.Errorf("got %v, want %q after %d attempts", err, test.message, test.attempts)
						}
						got = append(got, fmt.Sprint("failed=", errors.Is(err, cluster.ErrFailed)))
					}
					want := map[cluster.OnError][]string{
						cluster.Stop: {"0", "1", "failed=true"},
						cluster.Drop: {"0", "1", "9", "16"},
						cluster.Keep: {"0", "1", "failed=false", "9", "16"},
					}[onError]
					if !slices.Equal(got, want) || int(runs.Load()) != test.attempts {
						t.Errorf("got %q after %d runs, want %q after %d", got, runs.Load(), want, test.attempts)
					}
					if err := job.Wait(t.Context()); (err != nil) != (onError == cluster.Stop) {
						t.Errorf("Wait returned %v", err)
					}
				})
			})
		}
	}
}

func TestTheShortestTimeoutIsStillOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := submit(t, newFake(t, clustertest.Options{}), newCounter(1, time.Second).Task, upTo(1), cluster.Options{Timeout: 1})
		wantError(t, job.Wait(t.Context()), cluster.ErrFailed, "timed out after 1ns")
	})
}

func TestAFaultCostsLittleMoreThanTheInputInHand(t *testing.T) {
	// Inputs take 130 ms and commits come at least once a second, so a kill loses at most eight, and the one in hand.
	for kind, most := range map[clustertest.Kind]int{clustertest.Preempt: 1, clustertest.Drain: 1, clustertest.NodeLoss: 9, clustertest.Crash: 9} {
		script := []clustertest.Fault{{At: 50 * time.Second, Kind: kind}}
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, clustertest.Options{Script: script})
			c := newCounter(1000, 130*time.Millisecond)
			checkSquares(t, submit(t, b, c.Task, upTo(1000), cluster.Options{Workers: 1, ChunkSize: 1000}))
			if n := c.repeats(); n < 1 || n > most {
				t.Errorf("%v: %d inputs ran again, want at most %d", kind, n, most)
			}
		})
	}
}

func TestAResultReturnedAfterSIGTERMIsNotTrusted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: every(1, clustertest.Preempt)})
		task := cluster.NewTask("sloppy", func(ctx context.Context, _ int) (minutes int, _ error) {
			for ; minutes < 5 && sleep(ctx, 59*time.Second) == nil; minutes++ {
				continue
			}
			return minutes, nil
		})
		if got, err := collect(submit(t, b, task, upTo(1), cluster.Options{}).Results(t.Context())); err != nil || got[0] != 5 {
			t.Errorf("got %v, %v; want the whole result", got, err)
		}
	})
}

func TestASilentWorkerIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: every(1, clustertest.Hang)})
		began := time.Now()
		job := submit(t, b, newCounter(1, 10*time.Minute).Task, upTo(1), cluster.Options{Silence: 5 * time.Minute})
		checkSquares(t, job)
		first := job.Processes()[0]
		if took := time.Since(began); first.State != cluster.Lost || first.Reason != "no heartbeat for 5m0s" || took.Round(2*time.Minute) != 16*time.Minute {
			t.Errorf("the first process was %+v, and the job took %v", first, took)
		}
	})
}

func TestAWorkerThatCannotStartEndsTheJob(t *testing.T) {
	opts := clustertest.Options{StartDelay: time.Hour, FaultEvery: time.Second, Kinds: []clustertest.Kind{clustertest.Crash}}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, opts)
		job := submit(t, b, square, upTo(1), cluster.Options{OnError: cluster.Keep})
		wantError(t, job.Wait(t.Context()), cluster.ErrFailed, "worker 0 ended 4 times in a row with no input in hand", "simulated crash")
	})
}

func TestTheDeadlineHolds(t *testing.T) {
	for name, test := range map[string]struct {
		fake   clustertest.Options
		detach bool
	}{
		"running":     {},
		"pending":     {fake: clustertest.Options{PullDelay: 24 * time.Hour}},
		"no driver":   {detach: true},
		"nobody runs": {fake: clustertest.Options{PullDelay: 24 * time.Hour}, detach: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newFake(t, test.fake)
				deadline := time.Now().Add(10 * time.Minute)
				h := submit(t, b, newCounter(1, time.Hour).Task, upTo(1), cluster.Options{Dir: "job", Deadline: deadline}).Handle
				if test.detach {
					must(t, h.Detach())
					var err error
					h, err = cluster.Open(b, "job")
					must(t, err)
				}
				wantError(t, h.Wait(t.Context()), context.DeadlineExceeded, "job failed")
				if late := time.Since(deadline); late < 0 || late > 2*time.Second {
					t.Errorf("it ended %v after the deadline", late)
				}
				if time.Sleep(10 * time.Second); b.Placed() > 0 && name != "nobody runs" {
					t.Error("a process is left")
				}
			})
		})
	}
}

func TestAFullDiskIsAClearErrorAndTheJobResumes(t *testing.T) {
	script := []clustertest.Fault{{At: 10500 * time.Millisecond, Kind: clustertest.FullDisk, For: time.Minute}}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: script})
		c, opts := newCounter(60, time.Second), cluster.Options{Dir: "job", Workers: 2, OnError: cluster.Drop}
		job := submit(t, b, c.Task, upTo(60), opts)
		wantError(t, job.Wait(t.Context()), syscall.ENOSPC, "/job", "make room")
		must(t, job.Close())
		_, err := cluster.Submit(t.Context(), b, c.Task, upTo(60), opts)
		wantError(t, err, syscall.ENOSPC)
		time.Sleep(time.Minute)
		if checkSquares(t, submit(t, b, c.Task, upTo(60), opts)); c.repeats() > 4 {
			t.Errorf("%d inputs ran again", c.repeats())
		}
	})
}
