package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
)

var schedules = flag.Int("schedules", 1000, "how many seeded fault schedules to run")

var generous = cluster.Retry{Failures: 1000, OutOfMemory: 1000, Preemptions: 1000, MaxBackoff: time.Second}

// eachSchedule runs f on fakes with random faults, of which a good many must strike.
func eachSchedule(t *testing.T, n int, f func(*testing.T, *clustertest.Backend, *rand.Rand) cluster.Progress) {
	t.Helper()
	if testing.Short() {
		n = max(n/20, 25)
	}
	var sum cluster.Progress
	for seed := range uint64(n) {
		random := rand.New(rand.NewPCG(seed, 1))
		opts := clustertest.Options{
			Seed: seed, Requeue: seed%2 == 0, FaultEvery: time.Duration(4+random.IntN(12)) * time.Second, Grace: time.Second,
			StartDelay: time.Duration(random.IntN(500)) * time.Millisecond, PullDelay: time.Duration(random.IntN(3)) * time.Second,
		}
		synctest.Test(t, func(t *testing.T) {
			b := newFake(t, opts)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log("seed", seed)
				}
			})
			p := f(t, b, random)
			sum.Failures, sum.OutOfMemory, sum.Preemptions = sum.Failures+p.Failures, sum.OutOfMemory+p.OutOfMemory, sum.Preemptions+p.Preemptions
		})
	}
	t.Logf("%d schedules: %d failures, %d kills for memory, %d preemptions", n, sum.Failures, sum.OutOfMemory, sum.Preemptions)
	if sum.Failures < n/10 || sum.OutOfMemory < n/10 || sum.Preemptions < n/2 {
		t.Error("too few faults struck to show anything")
	}
}

// stamped is a result that tells one run of an input from another.
type stamped struct {
	Input int
	Stamp uint64
}

func TestFaultSchedulesLoseAndRepeatNothing(t *testing.T) {
	task := cluster.NewTask("stamp", func(ctx context.Context, i int) (stamped, error) {
		return stamped{i, rand.Uint64()}, sleep(ctx, time.Duration(i%7)*200*time.Millisecond)
	})
	eachSchedule(t, *schedules, func(t *testing.T, b *clustertest.Backend, random *rand.Rand) cluster.Progress {
		t.Helper()
		inputs := upTo(10 + random.IntN(40))
		opts := cluster.Options{Dir: "job", ChunkSize: random.IntN(8), Workers: 1 + random.IntN(4), Retry: generous, Silence: 12 * time.Second}
		opts.Deadline = time.Now().Add(time.Hour)
		// Every reader, under every driver, must be given the same run of each input, and only once.
		first := map[int]stamped{}
		read := func(ctx context.Context, job *cluster.Job[stamped]) (int, error) {
			seen := map[int]bool{}
			for r, err := range job.Unordered(ctx) {
				if err != nil {
					return len(seen), err
				}
				if old, ok := first[r.Index]; seen[r.Index] || r.Value.Input != r.Index || ok && old != r.Value {
					t.Fatalf("got %+v, having had %+v", r, old)
				}
				seen[r.Index], first[r.Index] = true, r.Value
			}
			return len(seen), nil
		}
		for range random.IntN(3) {
			job := submit(t, b, task, inputs, opts)
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(6000))*time.Millisecond)
			if _, err := read(ctx, job); !errors.Is(err, context.DeadlineExceeded) {
				must(t, err)
			}
			cancel()
			must(t, []func() error{job.Detach, job.Detach, job.Close}[random.IntN(3)]())
			time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
			opts.Workers = max(opts.Workers+random.IntN(3)-1, 1)
		}
		job := submit(t, b, task, inputs, opts)
		n, err := read(t.Context(), job)
		must(t, errors.Join(err, job.Wait(t.Context())))
		onlooker, err := cluster.OpenJob[stamped](b, "job")
		must(t, err)
		ordered, err := collect(onlooker.Results(t.Context()))
		if must(t, err); n != len(inputs) || len(ordered) != n || b.Placed() > 0 {
			t.Fatalf("%d and %d results of %d, and %d processes left", n, len(ordered), len(inputs), b.Placed())
		}
		for i, r := range ordered {
			if r != first[i] {
				t.Fatalf("result %d is %+v, and was %+v", i, r, first[i])
			}
		}
		if stored := cluster.StoredEntries(onlooker.Handle); stored != n {
			t.Fatalf("%d results were committed for %d inputs", stored, n)
		}
		return progress(t, job.Handle)
	})
}

func TestGroupsComeThroughFaultSchedules(t *testing.T) {
	const steps = 6
	eachSchedule(t, *schedules/5, func(t *testing.T, b *clustertest.Backend, random *rand.Rand) cluster.Progress {
		t.Helper()
		var passed sync.Map // attempt and step, for each barrier that some member has left
		step := cluster.NewTask("step", func(ctx context.Context, _ int) (int, error) {
			w := cluster.Self(ctx)
			_, errPeers := w.Peers(ctx, "loader")
			saved, err := w.Load("steps")
			for err = errors.Join(errPeers, err); err == nil && len(saved) < steps; {
				saved = append(saved, 0)
				err = errors.Join(sleep(ctx, time.Second), w.Save("steps", saved))
			}
			if err != nil {
				return 0, err
			}
			passed.Store(fmt.Sprint(w.Attempt, w.Rank), true)
			if err := w.Barrier(ctx); err != nil {
				return 0, err
			}
			if _, ok := passed.Load(fmt.Sprint(w.Attempt, 1-w.Rank)); !ok {
				t.Errorf("rank %d passed the barrier alone in attempt %d", w.Rank, w.Attempt)
			}
			return w.Attempt, nil
		})
		roles := []cluster.Role{{Name: "loader", Count: 1, Server: true, Run: serve.With(1)}, {Name: "trainer", Count: 2, Run: step.With(0)}}
		opts := cluster.Options{Dir: "group", Retry: generous, Silence: 12 * time.Second, Deadline: time.Now().Add(time.Hour)}
		for range random.IntN(3) {
			g := submitGroup(t, b, roles, opts)
			time.Sleep(time.Duration(random.IntN(6000)) * time.Millisecond)
			must(t, g.Detach())
			time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
		}
		g := submitGroup(t, b, roles, opts)
		must(t, g.Wait(t.Context()))
		attempts, err := cluster.Members[int](g, "trainer")
		p := progress(t, g.Handle)
		if must(t, err); attempts[0] != p.Attempts || attempts[1] != p.Attempts || b.Placed() > 0 {
			t.Fatalf("the results are of the attempts %v; %+v", attempts, p)
		}
		return p
	})
}
