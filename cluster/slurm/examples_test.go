//go:build engines

package slurm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/internal/enginetest"
)

func sweepFlags(partition, dir string) []string {
	return append(enginetest.SweepFlags(dir), "-backend=slurm", "-slurm-partition="+partition)
}

func TestRealSweepThroughAPreemption(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 1, "PreemptMode=CANCEL") // so that the driver must replace the worker
	dir := enginetest.Dir(t)
	var out bytes.Buffer
	sweep := enginetest.Example(t, "sweep", sweepFlags(partition, dir)...)
	sweep.Stdout = &out
	if err := sweep.Start(); err != nil {
		t.Fatal(err)
	}
	enginetest.FreezeWorker(t, dir) // Slurm sends SIGCONT before SIGTERM.
	preempt(t, nodes...)
	var got enginetest.Swept
	if err := sweep.Wait(); err != nil || json.Unmarshal(out.Bytes(), &got) != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	if want := (enginetest.Swept{Primes: enginetest.SweepPrimes, Preemptions: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRealSweepThroughAPreemptionWithoutADriver(t *testing.T) {
	parallel(t)
	partition, nodes := ownPartition(t, 1)
	dir := enginetest.Dir(t)
	enginetest.Output(t, enginetest.Example(t, "sweep", append(sweepFlags(partition, dir), "-detach")...))
	enginetest.FreezeWorker(t, dir)
	preempt(t, nodes...)
	awaitEmpty(t, partition)
	got := enginetest.JSON[enginetest.Swept](t, enginetest.Example(t, "sweep", sweepFlags(partition, dir)...))
	if want := (enginetest.Swept{Primes: enginetest.SweepPrimes, Preemptions: 1, Resumed: enginetest.SweepInputs}); got != want {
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
	awaitEmpty(t, "low") // Slurm spreads a job over the nodes that are free just then.
	got := enginetest.Trainsoak(t, enginetest.Example(t, "trainsoak", args...), out, 30)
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
	}](t, enginetest.Example(t, "queryprofile", "-backend=slurm", "-workers=2", "-recorder=perf", "-for=2s", "-out="+out, "-json",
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
