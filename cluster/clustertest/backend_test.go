package clustertest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/placement"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var work = cluster.NewTask("work", func(ctx context.Context, d time.Duration) (string, error) {
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(d):
		w := cluster.Self(ctx)
		return fmt.Sprint("attempt ", w.Attempt, " on ", w.Node), nil
	}
})

func Example() {
	ctx, backend := context.Background(), clustertest.New(clustertest.Options{})
	task := cluster.NewTask("unlucky", func(ctx context.Context, _ int) (string, error) {
		w := cluster.Self(ctx)
		if w.Attempt == 1 {
			backend.Inject(clustertest.Fault{Kind: clustertest.NodeLoss, Node: w.Node})
			<-ctx.Done()
		}
		return fmt.Sprint("attempt ", w.Attempt, " on ", w.Node), nil
	})
	job, err := cluster.Submit(ctx, backend, task, []int{1}, cluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	for result, err := range job.Results(ctx) {
		fmt.Println(result, err)
	}
	// Output: attempt 2 on node-1 <nil>
}

func TestAPreemptionAt20Hours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := clustertest.New(clustertest.Options{Script: []clustertest.Fault{
			{At: 20 * time.Hour, Kind: clustertest.Preempt, Rank: 3},
		}})
		defer backend.Close()
		job, err := cluster.Submit(t.Context(), backend, work, slices.Repeat([]time.Duration{21 * time.Hour}, 4), cluster.Options{Silence: time.Hour})
		must(t, err)
		defer job.Close()
		must(t, job.Wait(t.Context()))
		var states []cluster.State
		for _, s := range job.Processes() {
			states = append(states, s.State)
		}
		if want := []cluster.State{cluster.Done, cluster.Done, cluster.Done, cluster.Preempted, cluster.Done}; !slices.Equal(states, want) {
			t.Errorf("got %v, want %v", states, want)
		}
	})
}

// history runs one input of an hour, and returns what became of each process.
func history(t *testing.T, opts clustertest.Options, selector map[string]string) (lines []string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Helper()
		began, b := time.Now(), clustertest.New(opts)
		defer b.Close()
		retry := cluster.Retry{Failures: 100, OutOfMemory: 100, Backoff: time.Nanosecond, MaxBackoff: time.Nanosecond}
		job, err := cluster.Submit(t.Context(), b, work, []time.Duration{time.Hour}, cluster.Options{Selector: selector, Retry: retry, Silence: 10 * time.Minute})
		must(t, err)
		defer job.Close()
		must(t, job.Wait(t.Context()))
		for _, s := range job.Processes() {
			lines = append(lines, fmt.Sprint(s.State, " on ", s.Node, " at ", s.Finished.Sub(began).Round(time.Minute)))
		}
	})
	return lines
}

func TestAFaultFollowsARankThroughItsReplacements(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := clustertest.New(clustertest.Options{})
		defer b.Close()
		job, err := cluster.Submit(t.Context(), b, work, []time.Duration{time.Hour, time.Hour}, cluster.Options{})
		must(t, err)
		defer job.Close()
		for _, rank := range []int{1, 1, 0, 2} {
			time.Sleep(time.Minute)
			if n := b.Inject(clustertest.Fault{Kind: clustertest.Crash, Rank: rank}); (n == 1) != (rank < 2) {
				t.Errorf("rank %d: %d processes were struck", rank, n)
			}
		}
	})
}

func TestNodesGoAndComeBack(t *testing.T) {
	pinned := map[string]string{placement.LabelNode: "node-0"}
	for _, test := range []struct {
		fault    clustertest.Fault
		selector map[string]string
		want     []string
	}{
		{clustertest.Fault{Kind: clustertest.Drain}, nil, []string{"preempted on node-0 at 10m0s", "done on node-1 at 1h10m0s"}},
		{clustertest.Fault{Kind: clustertest.NodeLoss, Node: "node-0", For: time.Hour}, pinned, []string{"lost on node-0 at 10m0s", "done on node-0 at 2h10m0s"}},
		{clustertest.Fault{Kind: clustertest.NodeLoss, Node: "node-2"}, nil, []string{"done on node-0 at 1h0m0s"}},
	} {
		test.fault.At = 10 * time.Minute
		if got := history(t, clustertest.Options{Script: []clustertest.Fault{test.fault}}, test.selector); !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %q, want %q", test.fault, got, test.want)
		}
	}
}

func TestASeedFixesTheFaults(t *testing.T) {
	with := func(seed uint64) string {
		kinds := []clustertest.Kind{clustertest.Preempt, clustertest.OutOfMemory, clustertest.Crash}
		return strings.Join(history(t, clustertest.Options{Seed: seed, FaultEvery: 30 * time.Minute, Kinds: kinds, StartDelay: 5 * time.Minute}, nil), "\n")
	}
	if a, again, b := with(1), with(1), with(2); a != again || a == b {
		t.Errorf("seed 1 gave\n%s\nand\n%s\nand seed 2\n%s", a, again, b)
	}
}

func TestOnlySpotNodesArePreemptedAtRandom(t *testing.T) {
	opts := clustertest.Options{FaultEvery: 20 * time.Minute, Kinds: []clustertest.Kind{clustertest.Preempt}, Nodes: []placement.Node{
		{Name: "spot", Spot: true, Resources: cluster.Resources{CPU: 1}}, {Name: "steady", Resources: cluster.Resources{CPU: 1}},
	}}
	if spot, steady := history(t, opts, map[string]string{"spot": "true"}), history(t, opts, map[string]string{"spot": "false"}); len(spot) < 2 || len(steady) != 1 {
		t.Errorf("got %q and %q", spot, steady)
	}
}

func TestAWorkersDirectoryIsRealUntilClose(t *testing.T) {
	b := clustertest.New(clustertest.Options{})
	task := cluster.NewTask("dir", func(ctx context.Context, _ int) (string, error) { return cluster.Self(ctx).Dir() })
	job, err := cluster.Submit(t.Context(), b, task, []int{0}, cluster.Options{})
	must(t, err)
	for dir, err := range job.Results(t.Context()) {
		_, before := os.Stat(dir)
		must(t, errors.Join(err, before, job.Close(), b.Close()))
		if _, after := os.Stat(dir); !errors.Is(after, os.ErrNotExist) {
			t.Errorf("after Close: %v", after)
		}
	}
}

func scale(t *testing.T, groups int, opts clustertest.ScaleOptions) (report *clustertest.ScaleReport) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Helper()
		b := clustertest.New(clustertest.Options{PullDelay: 100 * time.Second, StartDelay: 2 * time.Second}) // It holds four groups.
		defer b.Close()
		var err error
		report, err = clustertest.Scale(t.Context(), b, groups, opts)
		if must(t, err); b.Placed() > 0 {
			t.Error("processes are left")
		}
	})
	return report
}

func TestScaleTimesThePullUnlessItIsDoneBefore(t *testing.T) {
	cold, warm := scale(t, 4, clustertest.ScaleOptions{Rate: 0.5}), scale(t, 4, clustertest.ScaleOptions{Rate: 0.5, Preload: true})
	must(t, errors.Join(cold.Err(), warm.Err()))
	if cold.Completed != 4 || cold.Ready.P50 < 50*time.Second || !cold.Simulated || !strings.Contains(cold.String(), "simulated") {
		t.Errorf("without preloading: %v", cold)
	}
	if warm.Completed != 4 || warm.Ready.Max > 5*time.Second || warm.Preload < 50*time.Second || warm.AllUp < 7*time.Second || warm.PlacementsPerSecond != 16.0/6 {
		t.Errorf("with preloading: %v", warm)
	}
	text, err := json.Marshal(warm)
	must(t, err)
	var back clustertest.ScaleReport
	if err := json.Unmarshal(text, &back); err != nil || back.String() != warm.String() {
		t.Errorf("%s came back as %v, error %v", text, &back, err)
	}
}

func TestScaleFailsTheGroupsThatAreNotUpInTime(t *testing.T) {
	if r := scale(t, 6, clustertest.ScaleOptions{Release: true}); r.Err() != nil || r.Completed != 6 {
		t.Errorf("released as they come up: %v, %v", r, r.Err())
	}
	if r := scale(t, 4, clustertest.ScaleOptions{BindingOnly: true}); r.Err() != nil || r.Up != 4 || r.Completed+r.Members.Started.Count > 0 || !strings.Contains(r.String(), "binding only") {
		t.Errorf("binding only: %v, %v", r, r.Err())
	}
	r := scale(t, 6, clustertest.ScaleOptions{Timeout: 5 * time.Minute})
	var text bytes.Buffer
	var junit struct {
		Suite struct {
			Tests    int `xml:"tests,attr"`
			Failures int `xml:"failures,attr"`
		} `xml:"testsuite"`
	}
	must(t, r.WriteJUnit(&text))
	must(t, xml.Unmarshal(text.Bytes(), &junit))
	if r.Up != 4 || r.Completed != 4 || !errors.Is(r.Err(), context.DeadlineExceeded) || junit.Suite.Tests != 6 || junit.Suite.Failures != 2 {
		t.Errorf("got %v, %v, and\n%s", r, r.Err(), &text)
	}
}
