//go:build engines

package slurm_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/slurm"
	"github.com/millrace/millrace/soak"
)

const primesBelow1e10 = 455_052_511

type sweepResult struct {
	Primes, Failures, Preemptions int
	Resumed                       int `json:"inputs_resumed"`
}

func sweepArgs(partition, dir string) []string {
	return []string{"-backend=slurm", "-slurm-partition=" + partition, "-dir=" + dir, "-below=10000000000", "-inputs=1000", "-workers=1", "-json"}
}

// preemptSweep preempts a sweep once it has a result.
func preemptSweep(t *testing.T, dir, node string) {
	t.Helper()
	enginetest.Await(t, "the first result", func() bool {
		job, err := cluster.Open(lab(t, slurm.Options{}), dir)
		return err == nil && must(job.Progress()).Done > 0
	})
	preempt(t, node)
}

func TestRealSweepThroughAPreemption(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 1, "PreemptMode=CANCEL") // so that the driver must replace the worker
	dir := enginetest.Dir(t)
	var out bytes.Buffer
	sweep := enginetest.Example(t, "sweep", sweepArgs(partition, dir)...)
	sweep.Stdout = &out
	if err := sweep.Start(); err != nil {
		t.Fatal(err)
	}
	preemptSweep(t, dir, nodes[0])
	var got sweepResult
	if err := sweep.Wait(); err != nil || json.Unmarshal(out.Bytes(), &got) != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	if want := (sweepResult{Primes: primesBelow1e10, Preemptions: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRealSweepThroughAPreemptionWithoutADriver(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 1)
	dir := enginetest.Dir(t)
	enginetest.Output(t, enginetest.Example(t, "sweep", append(sweepArgs(partition, dir), "-detach")...))
	preemptSweep(t, dir, nodes[0])
	enginetest.Await(t, "an empty queue", func() bool { return len(queued(t, partition, "State")) == 0 })
	got := enginetest.JSON[sweepResult](t, enginetest.Example(t, "sweep", sweepArgs(partition, dir)...))
	if want := (sweepResult{Primes: primesBelow1e10, Preemptions: 1, Resumed: 1000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// trainsoak runs that example with the head spared, and returns the nodes of each role.
func trainsoak(t *testing.T, out string, args ...string) map[string][]string {
	t.Helper()
	nodesFile := filepath.Join(t.TempDir(), "nodes.yaml")
	if err := os.WriteFile(nodesFile, []byte("groups:\n- {name: login, cpu: 0, memory: 2GiB, labels: {login: 'true'}}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	args = append(args, "-backend=slurm", "-nodes="+nodesFile, "-gpus=0", "-epochs=30", "-out="+out, "-json")
	printed, status := enginetest.Example(t, "trainsoak", args...).Output()
	var report soak.Report
	var got struct{ Members []struct{ Role, Node string } }
	if err := errors.Join(json.Unmarshal(printed, &got), json.Unmarshal([]byte(read(t, out, "report.json")), &report)); err != nil {
		t.Fatalf("%v: %v: %s", status, err, printed)
	}
	if (status == nil) != (report.Err() == nil) || len(report.Subjects) != len(got.Members)+1 {
		t.Errorf("trainsoak ended with %v and %s, and reports %v", status, printed, report)
	}
	for _, subject := range report.Subjects {
		for _, series := range subject.Series {
			// The nodes share this machine's CPUs with whatever else it runs, so their pace proves nothing.
			if v := series.Finding.Verdict; (v == soak.Growing || v == soak.OverLimit) && series.Name != "iteration_time" {
				t.Errorf("%s: %s %s", subject.Name, series.Name, series.Finding.Reason)
			}
		}
		if len(subject.Failures) > 0 || strings.HasPrefix(subject.Name, "trainer") && subject.Iterations != 30 {
			t.Errorf("%s ran %d epochs: %v", subject.Name, subject.Iterations, subject.Failures)
		}
	}
	nodes := map[string][]string{}
	for _, m := range got.Members {
		nodes[m.Role] = append(nodes[m.Role], m.Node)
		slices.Sort(nodes[m.Role])
	}
	return nodes
}

// The runs of trainsoak go alone: they need the default partition's nodes free, and the CPUs.

func TestRealTrainsoakProfilesThreeNodes(t *testing.T) {
	enginetest.Need(t, "slurm")
	out := enginetest.Dir(t)
	if nodes := trainsoak(t, out, "-workers=3", "-profile"); !slices.Equal(nodes["trainer"], []string{"n1", "n2", "n3"}) {
		t.Errorf("the trainers ran on %v", nodes)
	}
	for _, name := range []string{"worker-0", "worker-1", "worker-2", "merged"} {
		if read(t, out, "profiles", "soak", name+".cpu.pprof") == "" {
			t.Errorf("there is no CPU profile %s", name)
		}
	}
}

func TestRealTrainsoakFeedsTrainersFromAnotherNode(t *testing.T) {
	enginetest.Need(t, "slurm")
	nodes := trainsoak(t, enginetest.Dir(t), "-workers=2", "-loaders=1")
	trainers := nodes["trainer"]
	if len(nodes["loader"]) != 1 || len(trainers) != 2 || trainers[0] == trainers[1] || slices.Contains(slices.Concat(trainers, nodes["loader"]), "head") {
		t.Errorf("the members ran on %v, want the trainers apart and none on the head", nodes)
	}
}

func TestRealQueryprofileRecordsAServerWithPerf(t *testing.T) {
	parallel(t)
	out := enginetest.Dir(t)
	got := enginetest.JSON[struct {
		Captures []struct {
			Name string
			Top  []string `json:"perf_top"`
		}
	}](t, enginetest.Example(t, "queryprofile", "-backend=slurm", "-workers=2", "-recorder=perf", "-for=500ms", "-out="+out, "-json",
		"--", "awk", "BEGIN { for (;;) x++ }"))
	if len(got.Captures) != 3 {
		t.Fatalf("got %+v, want three captures", got)
	}
	for _, c := range got.Captures {
		if len(c.Top) == 0 || !strings.Contains(c.Top[0], "awk") {
			t.Errorf("the top of %s is %q, want awk", c.Name, c.Top)
		}
		for worker := range 2 {
			if read(t, out, c.Name, fmt.Sprintf("worker-%d.perf.data", worker)) == "" {
				t.Errorf("worker %d has no recording of %s", worker, c.Name)
			}
		}
	}
}

func TestRealScaletestBringsUpGroups(t *testing.T) {
	parallel(t)
	partition, _ := ownPartition(t, 2)
	got := enginetest.JSON[struct {
		Ready int `json:"groups_ready"`
	}](t, enginetest.Example(t, "scaletest", "-backend=slurm", "-slurm-partition="+partition, "-groups=3", "-shared="+enginetest.Dir(t), "-json"))
	if got.Ready != 3 {
		t.Errorf("%d groups were ready, want 3", got.Ready)
	}
}
