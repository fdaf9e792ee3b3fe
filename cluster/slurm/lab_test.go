//go:build engines

package slurm_test

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/slurm"
)

// lab returns a backend for the Slurm that .ci/engines has started.
func lab(t *testing.T, opts slurm.Options) *slurm.Backend {
	t.Helper()
	enginetest.Need(t, "slurm")
	opts.PollEvery = 2 * time.Second
	return slurm.New(opts)
}

func parallel(t *testing.T) {
	t.Helper()
	enginetest.Need(t, "slurm")
	t.Parallel()
}

func needCgroups(t *testing.T) {
	t.Helper()
	if os.Getenv("MILLRACE_SLURM_CGROUPS") != "1" {
		t.Skip("this Slurm runs without cgroups")
	}
}

// command runs one of Slurm's commands, and returns what it printed.
func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	return enginetest.Output(t, exec.CommandContext(context.WithoutCancel(t.Context()), name, args...))
}

// submit starts a launch, and removes its job when the test ends.
func submit(t *testing.T, b cluster.Backend, l cluster.Launch) {
	t.Helper()
	t.Cleanup(func() {
		if err := b.Remove(context.WithoutCancel(t.Context()), l.Job); err != nil {
			t.Error(err)
		}
	})
	start(t, b, l)
}

var (
	spareTurn sync.Mutex // two tests must not each hold half of what they need
	spare     = func() chan string {
		nodes := make(chan string, 20)
		for i := range cap(nodes) {
			nodes <- "s" + strconv.Itoa(i+1)
		}
		return nodes
	}()
	partitions = 0
)

// ownPartition makes a partition of nodes that no other test uses meanwhile. Each has 2 CPUs.
func ownPartition(t *testing.T, count int, settings ...string) (name string, nodes []string) {
	t.Helper()
	spareTurn.Lock()
	defer spareTurn.Unlock()
	for range count {
		nodes = append(nodes, <-spare)
	}
	t.Cleanup(func() {
		for _, node := range nodes {
			spare <- node
		}
	})
	partitions++
	name = "own" + strconv.Itoa(os.Getpid()) + "x" + strconv.Itoa(partitions)
	command(t, "scontrol", append([]string{"create", "PartitionName=" + name, "Nodes=" + strings.Join(nodes, ",")}, settings...)...)
	return name, nodes
}

// preempt takes the nodes for a moment, with a job of a higher priority.
func preempt(t *testing.T, nodes ...string) {
	t.Helper()
	command(t, "sbatch", "--partition=high", "--exclusive", "--output=/dev/null", "--wrap=true",
		"--nodes="+strconv.Itoa(len(nodes)), "--nodelist="+strings.Join(nodes, ","))
}

// queued returns a field for each job or element in the partition that has not ended.
func queued(t *testing.T, partition, field string) []string {
	t.Helper()
	return strings.Fields(command(t, "squeue", "--noheader", "--array", "--partition="+partition, "--Format="+field+":0"))
}

func awaitEmpty(t *testing.T, partition string) {
	t.Helper()
	enginetest.Await(t, "an empty queue", func() bool { return len(queued(t, partition, "State")) == 0 })
}

// signalDaemon signals one of the lab's daemons.
func signalDaemon(t *testing.T, name string, signal syscall.Signal) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(read(t, os.Getenv("MILLRACE_SLURM_PIDS"), name)))
	if err == nil {
		err = syscall.Kill(pid, signal)
	}
	if err != nil {
		t.Fatal(err)
	}
}
