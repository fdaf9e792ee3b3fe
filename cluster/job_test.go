package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/cluster/placement"
)

func TestResultsDoNotDependOnWorkersOrChunks(t *testing.T) {
	for _, inputs := range []int{0, 1, 17, 5000} {
		for _, opts := range []cluster.Options{{}, {Workers: 1}, {Workers: 3, ChunkSize: 1}, {Workers: 100, ChunkSize: 7}, {Workers: math.MaxInt, ChunkSize: math.MaxInt}} {
			synctest.Test(t, func(t *testing.T) {
				b := newFake(t, clustertest.Options{})
				c := newCounter(inputs, time.Millisecond)
				job := submit(t, b, c.Task, upTo(inputs), opts)
				if checkSquares(t, job); c.repeats() > 0 || progress(t, job.Handle).Outcome != cluster.Complete || b.Placed() > 0 {
					t.Errorf("%+v: %d repeats, %+v", opts, c.repeats(), progress(t, job.Handle))
				}
			})
		}
	}
}

func TestWorkersAreAsManyAsFitOrAsAllowed(t *testing.T) {
	nodes := []placement.Node{
		{Name: "head", Resources: cluster.Resources{Memory: 1 << 30}},
		{Name: "gpu", Resources: cluster.Resources{GPU: 8, Memory: 1 << 30}},
		{Name: "a", Resources: cluster.Resources{CPU: 4, Memory: 1 << 30}},
		{Name: "b", Resources: cluster.Resources{CPU: 2, Memory: 1 << 30}, Spot: true},
	}
	for _, test := range []struct {
		opts  cluster.Options
		most  int32
		nodes []string
	}{
		{cluster.Options{}, 6, []string{"a", "b"}},
		{cluster.Options{Workers: 2}, 2, []string{"a"}},
		{cluster.Options{Workers: 2, Strategy: placement.Spread}, 2, []string{"a", "b"}},
		{cluster.Options{Selector: map[string]string{"spot": "true"}}, 2, []string{"b"}},
		{cluster.Options{Resources: cluster.Resources{GPU: 0.15}}, 48, []string{"gpu"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, clustertest.Options{Nodes: nodes})
			var begun atomic.Int32
			task := cluster.NewTask("where", func(ctx context.Context, _ int) (string, error) {
				begun.Add(1)
				return cluster.Self(ctx).Node, sleep(ctx, time.Second)
			})
			job := submit(t, b, task, upTo(100), test.opts)
			time.Sleep(time.Second / 2)
			most := begun.Load()
			got, err := collect(job.Results(t.Context()))
			if slices.Sort(got); err != nil || most != test.most || !slices.Equal(slices.Compact(got), test.nodes) {
				t.Errorf("%+v: %d workers on %q, error %v", test.opts, most, slices.Compact(got), err)
			}
		})
	}
}

func TestWorkersExistOnlyWhileThereIsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		task := cluster.NewTask("straggle", func(ctx context.Context, i int) (int, error) {
			if i == 0 {
				return 0, sleep(ctx, time.Hour)
			}
			return i * i, sleep(ctx, time.Second)
		})
		job := submit(t, b, task, upTo(200), cluster.Options{Workers: 40, ChunkSize: 1}) // The cluster has room for 16.
		time.Sleep(time.Minute)
		if p := progress(t, job.Handle); p.Done != 199 || p.Running != 1 || p.Pending != 0 || b.Placed() != 1 {
			t.Errorf("beside the straggler: %+v, and %d placed", p, b.Placed())
		}
		checkSquares(t, job)
	})
}

func TestAWorkerThatIsStillPendingIsWithdrawn(t *testing.T) {
	nodes := []placement.Node{{Name: "one", Resources: cluster.Resources{CPU: 1}}}
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{Nodes: nodes})
		job := submit(t, b, newCounter(3, time.Minute).Task, upTo(3), cluster.Options{Workers: 3})
		time.Sleep(150 * time.Second) // The one worker has claimed the last chunk.
		if p := progress(t, job.Handle); p.Running != 1 || p.Pending != 0 {
			t.Errorf("got %+v", p)
		}
		checkSquares(t, job)
	})
}

func TestUnorderedAndPartialDoNotWaitForAStraggler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		task := cluster.NewTask("minutes", func(ctx context.Context, m int) (int, error) { return m, sleep(ctx, time.Duration(m)*time.Minute) })
		job := submit(t, b, task, []int{9, 1, 5, 3}, cluster.Options{})
		began := time.Now()
		var order []int
		for r, err := range job.Unordered(t.Context()) {
			if must(t, err); int(time.Since(began).Minutes()) != r.Value {
				t.Errorf("%+v came after %v", r, time.Since(began))
			}
			if order = append(order, r.Index); r.Value == 3 {
				partial, err := collect(job.Partial(t.Context()))
				if want := []cluster.Result[int]{{Index: 1, Value: 1}, {Index: 3, Value: 3}}; err != nil || !slices.Equal(partial, want) {
					t.Errorf("Partial gave %v, %v", partial, err)
				}
			}
		}
		if !slices.Equal(order, []int{1, 3, 2, 0}) {
			t.Errorf("the order was %v", order)
		}
	})
}

func TestLeavingALoopOrEndingItsContextLeavesTheJobRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		job, err := cluster.Submit(ctx, b, newCounter(20, time.Second).Task, upTo(20), cluster.Options{Workers: 1})
		must(t, err)
		defer job.Close()
		for range job.Results(ctx) {
			break
		}
		_, err = collect(job.Results(ctx))
		wantError(t, err, context.DeadlineExceeded)
		checkSquares(t, job)
	})
}

func TestProgressAndTimingsFollowTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{StartDelay: 10 * time.Second})
		var heard []cluster.Progress
		job := submit(t, b, newCounter(64, time.Minute).Task, upTo(64), cluster.Options{
			Dir: "job", Progress: func(p cluster.Progress) { heard = append(heard, p) },
		})
		checkSquares(t, job)
		first, last := heard[0], heard[len(heard)-1]
		sorted := slices.IsSortedFunc(heard, func(a, b cluster.Progress) int { return a.Done - b.Done })
		if first.String() != "0 of 64 done, 16 pending" || last != (cluster.Progress{Outcome: cluster.Complete, Total: 64, Done: 64, Attempts: 16}) || !sorted {
			t.Errorf("heard %v first and %+v last", first, last)
		}
		onlooker, err := cluster.Open(b, "job")
		must(t, err)
		got := cluster.TimingsOf(onlooker.Processes())
		if s := got.Started; got != cluster.TimingsOf(job.Processes()) || got.Placed.Max != 0 || s.Count != 16 || s.P50 < 5*time.Second ||
			s.P50 >= s.P90 || s.Max > 15*time.Second || got.Finished.P50 != s.P50+4*time.Minute {
			t.Errorf("got %+v", got)
		}
		text, err := json.Marshal(got)
		must(t, err)
		var back cluster.Timings
		if err := json.Unmarshal(text, &back); err != nil || back != got {
			t.Errorf("%s came back as %+v, error %v", text, back, err)
		}
	})
}

func TestAPanicInProgressFailsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake(t, clustertest.Options{})
		job := submit(t, b, newCounter(1, time.Hour).Task, upTo(1), cluster.Options{Progress: func(cluster.Progress) { panic("planted") }})
		wantError(t, job.Wait(t.Context()), cluster.ErrFailed, "planted", "job_test.go")
	})
}

func TestWhatCannotWorkIsRefusedAtSubmit(t *testing.T) {
	type lossy struct {
		Kept int
		lost int //nolint:unused // It is there to be refused.
	}
	type ring struct{ Next *ring }
	loop := &ring{}
	loop.Next = loop
	b := clustertest.New(clustertest.Options{})
	defer b.Close()
	with := func(opts cluster.Options) error {
		_, err := cluster.Submit(t.Context(), b, square, upTo(1), opts)
		return err
	}
	_, errInput := cluster.Submit(t.Context(), b, cluster.NewTask("in", func(context.Context, lossy) (int, error) { return 0, nil }), nil, cluster.Options{})
	_, errOutput := cluster.Submit(t.Context(), b, cluster.NewTask("out", func(context.Context, int) (any, error) { return 0, nil }), nil, cluster.Options{})
	_, errCycle := cluster.Submit(t.Context(), b, cluster.NewTask("ring", func(context.Context, *ring) (int, error) { return 0, nil }), []*ring{nil, loop}, cluster.Options{})
	_, errUnserved := cluster.Submit(t.Context(), local.New(local.Options{}), newCounter(1, 0).Task, upTo(1), cluster.Options{})
	for want, err := range map[string]error{
		"lost":                        errInput,
		`task "out": result`:          errOutput,
		"encoding input 1":            errCycle,
		"not passed to ServeIfWorker": errUnserved,
		"ChunkSize":                   with(cluster.Options{ChunkSize: -1}),
		"Timeout":                     with(cluster.Options{Timeout: -1}),
		"OnError":                     with(cluster.Options{OnError: 7}),
		"KEY=value":                   with(cluster.Options{Env: []string{"DEBUG"}}),
		"is for groups":               with(cluster.Options{Strategy: placement.StrictSpread}),
		"CPU":                         with(cluster.Options{Resources: cluster.Resources{CPU: math.NaN()}}),
	} {
		wantError(t, err, nil, "cluster: ", want)
	}
	unfit, ok := errors.AsType[*placement.UnfitError](with(cluster.Options{Resources: cluster.Resources{Memory: 1 << 40}}))
	if !ok || unfit.Resource != "memory" || unfit.Node != "node-0" {
		t.Errorf("a request that never fits gave %+v", unfit)
	}
}
