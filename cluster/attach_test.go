package cluster_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
)

// flaky is a backend whose calls fail when told to.
type flaky struct {
	*clustertest.Backend
	failStarts atomic.Int32 // so many more
	startFirst bool         // the engine takes the launch, and its answer is lost
}

func (f *flaky) Start(ctx context.Context, l cluster.Launch) error {
	if f.failStarts.Add(-1) < 0 {
		return f.Backend.Start(ctx, l)
	}
	if f.startFirst {
		return errors.Join(f.Backend.Start(ctx, l), errors.New("the engine is away"))
	}
	return errors.New("the engine is away")
}

func TestAttachingLeavesRunningWorkersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		c := newCounter(40, time.Minute)
		var job *cluster.Job[int]
		for i := range 4 {
			// Neither a later deadline nor another chunk size is a reason to restart anything.
			opts := cluster.Options{Dir: "job", Workers: 4, ChunkSize: 2 + i, Deadline: time.Now().Add(6 * time.Minute)}
			if job = submit(t, b, c.Task, upTo(40), opts); i < 3 {
				time.Sleep(50 * time.Second)
				must(t, job.Detach())
				wantError(t, job.Wait(t.Context()), cluster.ErrDetached)
				time.Sleep(50 * time.Second)
			}
		}
		if checkSquares(t, job); c.repeats() > 0 || len(job.Processes()) != 4 {
			t.Errorf("%d repeats, in %d processes", c.repeats(), len(job.Processes()))
		}
	})
}

func TestAnyDurationInTheOptionsMatchesItsStoredForm(t *testing.T) {
	for _, d := range []time.Duration{time.Hour + 1, 200*24*time.Hour + 1, 1<<61 + 12345, math.MaxInt64} {
		synctest.Test(t, func(t *testing.T) {
			b, c := newFake(t, clustertest.Options{}), newCounter(1, time.Minute)
			opts := cluster.Options{Dir: "job", Timeout: d, Silence: d, Retry: cluster.Retry{Backoff: d}}
			must(t, submit(t, b, c.Task, upTo(1), opts).Detach())
			time.Sleep(time.Second)
			if checkSquares(t, submit(t, b, c.Task, upTo(1), opts)); c.repeats() > 0 {
				t.Errorf("with %v, attaching restarted the worker", d)
			}
		})
	}
}

func TestAttachingWithOtherNeedsRestartsTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		c := newCounter(40, time.Minute)
		first := submit(t, b, c.Task, upTo(40), cluster.Options{Dir: "job", Workers: 8, ChunkSize: 4})
		time.Sleep(90 * time.Second)
		must(t, first.Detach())
		most := 0
		job := submit(t, b, c.Task, upTo(40), cluster.Options{
			Dir: "job", Workers: 2, Progress: func(p cluster.Progress) { most = max(most, p.Running+p.Pending) },
		})
		if checkSquares(t, job); c.repeats() != 8 || most != 2 {
			t.Errorf("%d repeats, and %d workers at once", c.repeats(), most)
		}
	})
}

func TestWithNoDriverPreemptedWorkFinishesAndACrashWaits(t *testing.T) {
	for kind, want := range map[clustertest.Kind]cluster.Outcome{clustertest.Preempt: cluster.Complete, clustertest.Crash: cluster.Unfinished} {
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, clustertest.Options{Requeue: true, Script: every(1, kind)})
			c, opts := newCounter(20, 25*time.Second), cluster.Options{Dir: "job", Workers: 2}
			must(t, submit(t, b, c.Task, upTo(20), opts).Detach())
			time.Sleep(time.Hour)
			onlooker, err := cluster.Open(b, "job")
			if must(t, err); progress(t, onlooker).Outcome != want || b.Placed() > 0 {
				t.Errorf("after a %v: %+v", kind, progress(t, onlooker))
			}
			job := submit(t, b, c.Task, upTo(20), opts)
			if checkSquares(t, job); c.repeats() != 2 || progress(t, job.Handle).Failures+progress(t, job.Handle).Preemptions != 2 {
				t.Errorf("after a %v: %d repeats, %+v", kind, c.repeats(), progress(t, job.Handle))
			}
		})
	}
}

func TestAnEngineThatFailsToAnswerMakesNoSecondCopy(t *testing.T) {
	for _, startFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			fake := newFake(t, clustertest.Options{Script: every(1, clustertest.Crash)})
			b, c, opts := &flaky{Backend: fake, startFirst: startFirst}, newCounter(1, 10*time.Minute), cluster.Options{Dir: "job"}
			b.failStarts.Store(1)
			_, err := cluster.Submit(t.Context(), b, square, upTo(1), cluster.Options{})
			if wantError(t, err, nil, "the engine is away"); fake.Placed() > 0 {
				t.Error("a failed Submit left a process")
			}

			job := submit(t, b, c.Task, upTo(1), opts)
			b.failStarts.Store(3) // of the replacement
			time.Sleep(2 * time.Minute)
			must(t, job.Detach())
			b.failStarts.Store(1)
			_, err = cluster.Submit(t.Context(), b, c.Task, upTo(1), opts)
			if wantError(t, err, nil, "the engine is away"); fake.Placed() != 1 {
				t.Error("a failed attach ended the work")
			}
			if checkSquares(t, submit(t, b, c.Task, upTo(1), opts)); c.repeats() != 1 {
				t.Errorf("%d repeats, want one for the crash", c.repeats())
			}
		})
	}
}

func TestAnOldAttemptBesideItsReplacementChangesNothing(t *testing.T) {
	script := []clustertest.Fault{{At: 150 * time.Second, Kind: clustertest.Partition}}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Script: script})
		var refused atomic.Int32
		task := cluster.NewTask("attempt", func(ctx context.Context, _ int) (int, error) {
			w := cluster.Self(ctx)
			err := sleep(ctx, time.Minute)
			if w.Save("state", nil) != nil {
				refused.Add(1)
			}
			return w.Attempt, err
		})
		job := submit(t, b, task, upTo(6), cluster.Options{Workers: 1, ChunkSize: 2})
		// The old attempt finishes input 2 half a minute before the new one does.
		got, err := collect(job.Unordered(t.Context()))
		if must(t, err); len(got) != 6 || got[2] != (cluster.Result[int]{Index: 2, Value: 2}) || refused.Load() == 0 {
			t.Errorf("got %v, and %d checkpoints were refused", got, refused.Load())
		}
	})
}

func TestAFailedJobGoesOnWithFreshBudgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		var runs atomic.Int32
		task := cluster.NewTask("sixth time", func(_ context.Context, i int) (int, error) {
			if n := runs.Add(1); i == 3 && n < 3+6 {
				return 0, errors.New("planted")
			}
			return i * i, nil
		})
		opts := cluster.Options{Dir: "job", Workers: 1}
		job := submit(t, b, task, upTo(5), opts)
		wantError(t, job.Wait(t.Context()), cluster.ErrFailed, "input 3: failed (attempt 4): planted")
		must(t, job.Close())
		onlooker, err := cluster.OpenJob[int](b, "job")
		must(t, err)
		got, err := collect(onlooker.Results(t.Context()))
		if inputError(t, err).Index != 3 || len(got) != 3 || progress(t, onlooker.Handle).Outcome != cluster.Abandoned {
			t.Errorf("an onlooker got %v, %v", got, err)
		}
		checkSquares(t, submit(t, b, task, upTo(5), opts))
		if checkSquares(t, onlooker); runs.Load() != 10 {
			t.Errorf("%d runs, want 10", runs.Load())
		}
	})
}

func TestAnotherJobIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		ctx, opts := t.Context(), cluster.Options{Dir: "job"}
		job := submit(t, b, square, upTo(3), opts)
		_, err := cluster.Submit(ctx, b, square, upTo(3), opts)
		wantError(t, err, cluster.ErrHasDriver)
		checkSquares(t, job)
		must(t, job.Close())

		_, err = cluster.Submit(ctx, b, square, upTo(4), opts)
		wantError(t, err, cluster.ErrOtherJob, "3 inputs, not 4")
		_, err = cluster.Submit(ctx, b, square, []int{0, 2, 1}, opts)
		wantError(t, err, cluster.ErrOtherJob, "other inputs")
		_, err = cluster.Submit(ctx, b, newCounter(3, 0).Task, upTo(3), opts)
		wantError(t, err, cluster.ErrOtherJob, `task "square"`)
		_, err = cluster.Submit(ctx, b, cluster.NewTask("square", func(context.Context, int) (string, error) { return "", nil }), upTo(3), opts)
		wantError(t, err, cluster.ErrOtherJob, "from int to int")
		_, err = cluster.SubmitGroup(ctx, b, []cluster.Role{{Name: "worker", Count: 3, Run: square.With(0)}}, opts)
		wantError(t, err, cluster.ErrOtherJob)
		_, err = cluster.OpenGroup(b, "job")
		wantError(t, err, cluster.ErrOtherJob)
		_, err = cluster.OpenJob[string](b, "job")
		wantError(t, err, nil, "returns int, not string")
		_, err = cluster.Open(b, "elsewhere")
		wantError(t, err, fs.ErrNotExist)
		checkSquares(t, submit(t, b, square, upTo(3), opts))
	})
}

func TestAnOnlookerCancelsOrRemoves(t *testing.T) {
	for _, remove := range []bool{false, true} {
		for _, detach := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				b := newFake(t, clustertest.Options{})
				job := submit(t, b, newCounter(8, time.Hour).Task, upTo(8), cluster.Options{Dir: "job"})
				time.Sleep(time.Minute)
				want := cluster.ErrCancelled
				if detach {
					want = cluster.ErrDetached
					must(t, job.Detach())
				}
				// This onlooker cannot reach the engine, so the processes must find out for themselves.
				onlooker, err := cluster.Open(unreachable{b}, "job")
				if must(t, err); progress(t, onlooker).Running != 8 {
					t.Errorf("the onlooker sees %+v", progress(t, onlooker))
				}
				if remove {
					must(t, onlooker.Remove(t.Context()))
				} else {
					must(t, onlooker.Cancel(t.Context()))
				}
				time.Sleep(6 * time.Second)
				wantError(t, job.Wait(t.Context()), want)
				wantError(t, onlooker.Wait(t.Context()), cluster.ErrCancelled)
				if _, err := cluster.Open(b, "job"); errors.Is(err, fs.ErrNotExist) != remove || b.Placed() > 0 {
					t.Errorf("remove=%v: Open gave %v, and %d processes are left", remove, err, b.Placed())
				}
			})
		}
	}
}

type unreachable struct{ *clustertest.Backend }

func (unreachable) Remove(context.Context, cluster.JobRef) error { return nil }

func TestCloseCancelsAndRemovesATemporaryDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		job := submit(t, b, newCounter(8, time.Hour).Task, upTo(8), cluster.Options{})
		time.Sleep(time.Minute)
		wantError(t, job.Detach(), nil, "set Options.Dir")
		must(t, job.Close())
		wantError(t, job.Wait(t.Context()), cluster.ErrCancelled)
		if _, err := cluster.Open(b, job.Dir()); !errors.Is(err, fs.ErrNotExist) || b.Placed() > 0 {
			t.Errorf("Open gave %v, and %d processes are left", err, b.Placed())
		}
	})
}
