//go:build engines

package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/cluster/slurm"
)

// patient is a script that waits for SIGTERM, takes a moment to leave a file, and exits as a worker does.
const patient = `trap 'sleep 0.5; : >"$JOB/term.$MILLRACE_ROLE.$MILLRACE_INDEX"; exit 143' TERM
: >"$JOB/up.$MILLRACE_ROLE.$MILLRACE_INDEX"
while :; do sleep 0.2; done`

func awaitFiles(t *testing.T, l cluster.Launch, prefix string, count int) {
	t.Helper()
	enginetest.Await(t, fmt.Sprint(count, " files ", prefix), func() bool {
		files, _ := filepath.Glob(filepath.Join(l.Job.Dir, prefix+".*"))
		return len(files) == count
	})
}

func TestRealWatchRidesOutARestartOfTheController(t *testing.T) {
	b := lab(t, slurm.Options{})
	l := launch(enginetest.Dir(t), `until [ -e "$JOB/go" ]; do sleep 0.1; done`, workers(1))
	submit(t, b, l)
	got := watch(t, b, l, func(s cluster.Status) bool {
		if running(s) && !exists(l.Job.Dir, "go") {
			signalDaemon(t, "slurmctld", syscall.SIGTERM)
			command(t, "touch", l.Job.Dir+"/go")
		}
		return false
	})
	wantStates(t, got, "done")
}

func TestRealArraysGoBeyondMaxArraySize(t *testing.T) {
	parallel(t)
	b := lab(t, slurm.Options{Prefix: []string{"env", "WRAPPED=yes"}})
	l := launch(enginetest.Dir(t), `echo $MILLRACE_NODE $WRAPPED >>"$JOB/$MILLRACE_INDEX"`, workers(14))
	submit(t, b, l)
	for i, s := range watch(t, b, l, ended) {
		if got := read(t, l.Job.Dir, fmt.Sprint(i)); s.State != cluster.Done || got != s.Node+" yes\n" {
			t.Errorf("worker %d wrote %q: %#v", i, got, s)
		}
	}
}

func TestRealOptionsReachTheJob(t *testing.T) {
	parallel(t)
	b := lab(t, slurm.Options{Account: "physics", Constraint: "big|small", TimeLimit: 90 * time.Second, Args: []string{"--comment=a b"}})
	l := launch(enginetest.Dir(t), `{ scontrol show job $SLURM_JOB_ID; env; } >"$JOB/out"`,
		role("worker", 1, placement.Resources{CPU: 1.5, Memory: 300 * mib, GPU: 0.5}))
	l.Priority = 7
	submit(t, b, l)
	wantStates(t, watch(t, b, l, ended), "done")
	for _, want := range []string{
		"Account=physics", "Features=big|small", "TimeLimit=00:02:00", "Comment=a b", "Nice=-7", "NumCPUs=2", "MinMemoryNode=300M",
		"TresPerNode=gres:gpu:1", "CUDA_VISIBLE_DEVICES=", "GOMAXPROCS=2\n", "Requeue=1",
	} {
		if got := read(t, l.Job.Dir, "out"); !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestRealMembersSeeGPUsThatArgsAskFor(t *testing.T) {
	parallel(t)
	b := lab(t, slurm.Options{Args: []string{"--gres=gpu:2"}})
	l := launch(enginetest.Dir(t), `echo "$CUDA_VISIBLE_DEVICES" >"$JOB/out"`, role("member", 1, need{}))
	submit(t, b, l)
	if watch(t, b, l, ended); read(t, l.Job.Dir, "out") != "0,1\n" {
		t.Errorf("the member saw the GPUs %q", read(t, l.Job.Dir, "out"))
	}
}

func TestRealTextStaysText(t *testing.T) {
	parallel(t)
	for _, name := range []string{"worker", "member"} {
		b, r := lab(t, slurm.Options{}), role(name, 1, placement.Resources{})
		r.Selector = map[string]string{"ssd": "true"} // for a list of excluded nodes, whose path is awkward too
		l, want := awkwardLaunch(t, enginetest.Dir(t), r)
		submit(t, b, l)
		statuses := watch(t, b, l, ended)
		wantStates(t, statuses, "done")
		if got := read(t, l.Job.Dir, name+".out"); got != want || statuses[0].Node != "n2" {
			t.Errorf("%s on %s got %q, want %q on n2", name, statuses[0].Node, got, want)
		}
	}
}

func TestRealEndingsAreToldApart(t *testing.T) {
	parallel(t)
	small := placement.Resources{Memory: 50 * mib}
	for name, c := range map[string]struct {
		script, state, reason string
		code                  int
	}{
		"exit":   {"echo sorry >&2; exit 7", "failed", "sorry", 7},
		"crash":  {"kill -SEGV $$", "failed", "139", 139},
		"kill":   {"kill -KILL $$", "lost", "137", 137},
		"memory": {"exec tail /dev/zero", "out of memory", "OUT_OF_MEMORY", 137},
	} {
		for kind, roles := range map[string][]placement.Role{
			"worker":        {role("worker", 1, small)},
			"group":         {role("bad", 1, small), role("good", 1, small)},
			"heterogeneous": {role("good", 1, placement.Resources{Memory: 60 * mib}), role("bad", 1, small)},
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				if parallel(t); name == "memory" {
					needCgroups(t)
				}
				script := c.script
				if kind != "worker" {
					script = fmt.Sprintf("if [ $MILLRACE_ROLE = good ]; then %s; fi\n"+
						`until [ -e "$JOB/up.good.0" ]; do sleep 0.1; done; %s`, patient, script)
				}
				b, l := lab(t, slurm.Options{}), launch(enginetest.Dir(t), script, roles...)
				submit(t, b, l)
				for _, s := range watch(t, b, l, ended) {
					if s.Role == "good" {
						wantStates(t, []cluster.Status{s}, "stopped")
						awaitFiles(t, l, "term", 1)
					} else if s.State.String() != c.state || s.ExitCode != c.code || !strings.Contains(s.Reason, c.reason) {
						t.Errorf("got %#v, want %+v", s, c)
					}
				}
			})
		}
	}
}

func TestRealPreemptionIsNoFailure(t *testing.T) {
	parallel(t)
	one, larger := placement.Resources{Memory: 50 * mib}, placement.Resources{Memory: 60 * mib}
	worker, group := []placement.Role{workers(1)}, []placement.Role{role("a", 2, one)}
	heterogeneous := []placement.Role{role("a", 1, one), role("b", 1, larger)}
	for name, c := range map[string]struct {
		roles    []placement.Role
		setting  string
		want     cluster.State
		restarts int
	}{
		"worker, requeued":              {worker, "PreemptMode=REQUEUE", cluster.Done, 1},
		"worker, cancelled":             {worker, "PreemptMode=CANCEL", cluster.Preempted, 0},
		"group, requeued":               {group, "PreemptMode=REQUEUE", cluster.Done, 1},
		"group, cancelled":              {group, "PreemptMode=CANCEL", cluster.Preempted, 0},
		"group, with a grace time":      {group, "GraceTime=600", cluster.Done, 1},
		"heterogeneous group, requeued": {heterogeneous, "PreemptMode=REQUEUE", cluster.Done, 1},
		"heterogeneous, grace time":     {heterogeneous, "GraceTime=600", cluster.Done, 1},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			partition, nodes := ownPartition(t, len(c.roles), c.setting)
			b := lab(t, slurm.Options{Partition: partition})
			l := launch(enginetest.Dir(t), `[ -z "$SLURM_RESTART_COUNT" ] || exit 0; `+patient, c.roles...)
			submit(t, b, l)
			awaitFiles(t, l, "up", len(l.Processes()))
			preempt(t, nodes[len(nodes)-1])
			for _, s := range watch(t, b, l, ended) {
				if s.State != c.want || s.Restarts != c.restarts {
					t.Errorf("got %#v, want %v after %d restarts", s, c.want, c.restarts)
				}
			}
			awaitFiles(t, l, "term", len(l.Processes()))
		})
	}
}

func TestRealTimeLimitCountsAsPreemption(t *testing.T) {
	parallel(t)
	partition, _ := ownPartition(t, 1)
	b := lab(t, slurm.Options{Partition: partition, TimeLimit: time.Hour})
	l := launch(enginetest.Dir(t), `until scontrol update JobId=$SLURM_JOB_ID EndTime=now+2; do :; done; `+patient, workers(1))
	submit(t, b, l)
	wantStates(t, watch(t, b, l, ended), "preempted")
}

func TestRealStopIsToldFromACancellation(t *testing.T) {
	parallel(t)
	partition, _ := ownPartition(t, 1)
	b, l := lab(t, slurm.Options{Partition: partition}), launch(enginetest.Dir(t), `trap "" TERM; : >"$JOB/up.$MILLRACE_INDEX"; exec sleep 600`, workers(3))
	submit(t, b, l)
	awaitFiles(t, l, "up", 2)
	for _, i := range []int{2, 0} { // one pending and one running
		if err := b.Stop(t.Context(), l.Processes()[i]); err != nil {
			t.Fatal(err)
		}
	}
	command(t, "scancel", "--partition="+partition)
	wantStates(t, watch(t, b, l, ended), "stopped, lost, stopped")
}

func TestRealRepeatedStartMakesNoSecondCopy(t *testing.T) {
	parallel(t)
	partition, _ := ownPartition(t, 1)
	opts := slurm.Options{Partition: partition, Args: []string{"--hold"}}
	l := launch(enginetest.Dir(t), `echo ran >>"$JOB/$MILLRACE_INDEX"`, workers(7))
	var drivers sync.WaitGroup
	for range 3 {
		drivers.Go(func() {
			if err := lab(t, opts).Start(t.Context(), l); err != nil {
				t.Error(err)
			}
		})
	}
	drivers.Wait()
	// As if the driver had died between sbatch and its record of the id.
	if err := os.Remove(filepath.Join(l.Job.Dir, "slurm", "launch-1", "id.1")); err != nil {
		t.Fatal(err)
	}
	b := lab(t, opts)
	submit(t, b, l)
	if elements := queued(t, partition, "ArrayTaskID"); len(elements) != 7 {
		t.Fatalf("Slurm holds the elements %v, want 7", elements)
	}
	command(t, "scontrol", "release", strings.Join(slices.Compact(queued(t, partition, "ArrayJobID")), ","))
	for i, s := range watch(t, b, l, ended) {
		if got := read(t, l.Job.Dir, fmt.Sprint(i)); s.State != cluster.Done || got != "ran\n" {
			t.Errorf("worker %d wrote %q: %#v", i, got, s)
		}
	}
}

func TestRealRequestsThatCanNeverStart(t *testing.T) {
	parallel(t)
	partition, _ := ownPartition(t, 1, "MaxTime=1")
	b, l := lab(t, slurm.Options{Partition: partition, TimeLimit: time.Hour}), launch(enginetest.Dir(t), "true", workers(1))
	submit(t, b, l)
	if s := watch(t, b, l, ended)[0]; s.State != cluster.Rejected || !strings.Contains(s.Reason, "never start it: Partition") {
		t.Errorf("beyond the partition's time limit: %#v", s)
	}
	if left := queued(t, partition, "State"); len(left) > 0 {
		t.Errorf("Slurm still holds %v", left)
	}
	err := lab(t, slurm.Options{Constraint: "unheard"}).Start(t.Context(), launch(enginetest.Dir(t), "true", workers(1)))
	if err == nil || !strings.Contains(err.Error(), "Invalid feature") {
		t.Errorf("with an unknown feature: %v", err)
	}
}

func TestRealDirectoryThatTheNodesCannotSee(t *testing.T) {
	parallel(t)
	needCgroups(t) // which gives each node mounts of its own
	dir := enginetest.Dir(t)
	command(t, "mount", "-t", "tmpfs", "none", dir)
	b, l := lab(t, slurm.Options{}), launch(dir, "true", workers(1))
	submit(t, b, l)
	if s := watch(t, b, l, ended)[0]; s.State != cluster.Rejected || !strings.Contains(s.Reason, "storage that the nodes share") {
		t.Errorf("got %#v", s)
	}
}

func TestRealGroupsAreLaidOutAsAsked(t *testing.T) {
	parallel(t)
	onHead := placement.Role{Name: "a", Count: 1, Selector: map[string]string{"login": "true"}}
	for name, c := range map[string]struct {
		strategy placement.Strategy
		roles    []placement.Role
		nodes    int    // how many the members must be on, if it matters
		gpus     string // what they see, sorted
	}{
		"strict spread": {placement.StrictSpread, []placement.Role{role("a", 4, need{})}, 4, ""},
		"strict pack":   {placement.StrictPack, []placement.Role{role("a", 4, need{})}, 1, ""},
		"selector":      {placement.Pack, []placement.Role{onHead, role("b", 2, need{CPU: 3, Memory: 100 * mib})}, 2, ""},
		"GPUs":          {placement.Pack, []placement.Role{role("a", 1, need{}), role("b", 2, need{GPU: 1})}, 0, "01"},
		"custom":        {placement.Pack, []placement.Role{role("a", 1, need{Custom: map[string]float64{"fpga": 2}})}, 1, ""},
		"padded":        {placement.Pack, []placement.Role{role("a", 1, need{Memory: 50 * mib}), role("b", 15, need{})}, 4, ""},
		"pooled":        {placement.StrictPack, []placement.Role{role("a", 1, need{CPU: 6}), role("b", 2, need{GPU: 1})}, 1, "01"},
		"unlike, apart": {placement.StrictSpread, []placement.Role{role("a", 1, need{CPU: 3}), role("b", 3, need{})}, 4, ""},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			const script = `printf %s "$CUDA_VISIBLE_DEVICES" >"$JOB/up.$MILLRACE_ROLE.$MILLRACE_INDEX"
				until [ $(ls "$JOB" | grep -c ^up) = $MEMBERS ]; do sleep 0.2; done`
			b, l := lab(t, slurm.Options{}), launch(enginetest.Dir(t), script, c.roles...)
			l.Strategy, l.Env = c.strategy, append(l.Env, fmt.Sprint("MEMBERS=", len(l.Processes())))
			submit(t, b, l)
			statuses, nodes, gpus := watch(t, b, l, ended), map[string]bool{}, []string{}
			for _, s := range statuses {
				wantStates(t, []cluster.Status{s}, "done")
				nodes[s.Node], gpus = true, append(gpus, read(t, l.Job.Dir, fmt.Sprintf("up.%s.%d", s.Role, s.Index)))
			}
			slices.Sort(gpus)
			if name == "selector" && statuses[0].Node != "head" || len(nodes) < c.nodes || c.nodes == 1 && len(nodes) > 1 || strings.Join(gpus, "") != c.gpus {
				t.Errorf("the members ran on %v with the GPUs %q, want %d nodes and %q", nodes, gpus, c.nodes, c.gpus)
			}
		})
	}
}
