//go:build engines

package slurm_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

// locate returns its node. Given a directory, its first attempt leaves its process id there and waits for the file
// "go", whatever it is told meanwhile.
var locate = cluster.NewTask("locate", func(ctx context.Context, dir string) (string, error) {
	if self := cluster.Self(ctx); dir == "" || self.Attempt > 1 {
		return self.Node, nil
	}
	err := os.WriteFile(filepath.Join(dir, "pid"), []byte(strconv.Itoa(os.Getpid())), 0o600)
	for err == nil && !exists(dir, "go") {
		time.Sleep(50 * time.Millisecond)
	}
	return "the old attempt", err
})

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func TestMain(m *testing.M) {
	clustertest.ServeIfWorker(locate)
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func results(t *testing.T, job *cluster.Job[string]) (all []string) {
	t.Helper()
	for result, err := range job.Results(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, result)
	}
	return all
}

func TestRealConformance(t *testing.T) {
	parallel(t)
	partition, _ := ownPartition(t, 5)
	opts := clustertest.SuiteOptions{
		Dir: enginetest.Dir(t), Timeout: enginetest.Patience,
		Preempt: func(_ context.Context, running cluster.Status) error {
			preempt(t, running.Node)
			return nil
		},
	}
	if os.Getenv("MILLRACE_SLURM_CGROUPS") == "1" {
		opts.MemoryLimit = 128 * mib
	}
	clustertest.TestBackend(t, func(*testing.T) cluster.Backend { return lab(t, slurm.Options{Partition: partition}) }, opts)
}

func TestRealHeadStaysEmpty(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 2)
	used := func(declared []placement.Node, r placement.Role, script string) (names []string) {
		b, l := lab(t, slurm.Options{Partition: partition, Nodes: declared}), launch(enginetest.Dir(t), script, r)
		l.Strategy = placement.Spread
		submit(t, b, l)
		for _, s := range watch(t, b, l, ended) {
			names = append(names, s.Node)
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	const fourMeet = `: >"$JOB/up.$MILLRACE_INDEX"; until [ $(ls "$JOB" | grep -c ^up) = 4 ]; do sleep 0.2; done`
	if got := used(nil, workers(4), fourMeet); len(got) != 2 {
		t.Errorf("with no head declared, the workers ran on %v alone", got)
	}
	for _, r := range []placement.Role{workers(4), role("member", 2, placement.Resources{})} {
		if got := used([]placement.Node{{Name: nodes[0]}}, r, "sleep 1"); !slices.Equal(got, nodes[1:]) {
			t.Errorf("with the head %s, the role %s ran on %v", nodes[0], r.Name, got)
		}
	}
}

func TestRealOldAttemptCannotChangeAResult(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 2)
	b, dir := lab(t, slurm.Options{Partition: partition}), enginetest.Dir(t)
	job := must(cluster.Submit(t.Context(), b, locate, []string{"", dir, ""}, cluster.Options{Dir: dir + "/job", Workers: 1, ChunkSize: 3}))
	defer job.Close()
	enginetest.Await(t, "the first attempt", func() bool { return read(t, dir, "pid") != "" && must(job.Progress()).Done == 1 })

	// The node stops answering, so Slurm requeues its job, and cannot kill it.
	old := queued(t, partition, "NodeList")[0]
	other := nodes[1-slices.Index(nodes, old)]
	signalDaemon(t, "slurmd-"+old, syscall.SIGSTOP)
	defer func() {
		signalDaemon(t, "slurmd-"+old, syscall.SIGCONT)
		command(t, "scontrol", "update", "NodeName="+old, "State=IDLE")
	}()
	command(t, "scontrol", "update", "NodeName="+old, "State=DOWN", "Reason=test")
	want := []string{old, other, other}
	if got := results(t, job); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}

	pid := must(strconv.Atoi(read(t, dir, "pid")))
	if err := syscall.Kill(pid, 0); err != nil {
		t.Fatalf("the old attempt has not run on: %v", err)
	}
	command(t, "touch", dir+"/go")
	enginetest.Await(t, "the end of the old attempt", func() bool { return syscall.Kill(pid, 0) != nil })
	if got := results(t, must(cluster.OpenJob[string](b, job.Dir()))); !slices.Equal(got, want) {
		t.Errorf("after the old attempt's end got %q, want %q", got, want)
	}
}

func TestRealGroupOutlivesPreemptionWithoutADriver(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 1)
	b, dir := lab(t, slurm.Options{Partition: partition}), enginetest.Dir(t)
	roles := []cluster.Role{{Name: "slow", Count: 1, Run: locate.With(dir)}, {Name: "quick", Count: 1, Run: locate.With("")}}
	g := must(cluster.SubmitGroup(t.Context(), b, roles, cluster.Options{Dir: dir + "/job"}))
	if err := g.Detach(); err != nil {
		t.Fatal(err)
	}
	enginetest.Await(t, "the first attempt", func() bool { return exists(dir, "pid") })
	preempt(t, nodes...)
	awaitEmpty(t, partition)
	if got, err := cluster.Members[string](must(cluster.OpenGroup(b, g.Dir())), "slow"); err != nil || !slices.Equal(got, nodes) {
		t.Errorf("got %q and %v, want %q", got, err, nodes)
	}
}
