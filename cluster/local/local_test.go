package local_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/cgroup"
	"github.com/millrace/millrace/internal/proctree"
	"github.com/millrace/millrace/internal/shareddir"
)

var limits = cluster.NewTask("limits", func(context.Context, int) (string, error) {
	devices, set := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	return fmt.Sprintf("%d %d %q %v", runtime.GOMAXPROCS(0), debug.SetMemoryLimit(-1), devices, set), nil
})

// orders are what the task obey does, in this order.
type orders struct {
	Hold    int    // megabytes
	Litter  bool   // leave a file, a child, and a child in another process group
	Deaf    bool   // ignore SIGTERM
	Suspend bool   // stop the process, in the first attempt
	Note    string // write the process's id and its children's to this file, and wait to be stopped
}

var obey = cluster.NewTask("obey", func(ctx context.Context, o orders) (int, error) {
	held := bytes.Repeat([]byte{1}, o.Hold<<20)
	defer runtime.KeepAlive(held)
	pids := fmt.Append(nil, os.Getpid())
	for i := 0; o.Litter && i < 2; i++ {
		child := exec.Command("sleep", "600")
		child.SysProcAttr = &syscall.SysProcAttr{Setpgid: i == 1 && runtime.GOOS == "linux"}
		if err := errors.Join(child.Start(), os.WriteFile(filepath.Join(os.TempDir(), fmt.Sprint("litter", i)), nil, 0o400)); err != nil {
			return 0, err
		}
		pids = fmt.Append(pids, " ", child.Process.Pid)
	}
	if o.Deaf {
		signal.Ignore(syscall.SIGTERM)
	}
	if o.Suspend && cluster.Self(ctx).Attempt == 1 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		<-ctx.Done()
	}
	if o.Note != "" {
		if err := shareddir.Disk(filepath.Dir(o.Note)).Replace(filepath.Base(o.Note), pids); err != nil {
			return 0, err
		}
		<-ctx.Done()
	}
	return cluster.Self(ctx).Attempt, ctx.Err()
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func submit[I, O any](t *testing.T, b cluster.Backend, task *cluster.Task[I, O], input I, opts cluster.Options) *cluster.Job[O] {
	t.Helper()
	job, err := cluster.Submit(t.Context(), b, task, []I{input}, opts)
	must(t, err)
	t.Cleanup(func() { must(t, job.Close()) })
	return job
}

func result[O any](t *testing.T, job *cluster.Job[O]) (only O) {
	t.Helper()
	for v, err := range job.Results(t.Context()) {
		must(t, err)
		only = v
	}
	return only
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	defer cancel()
	if err := shareddir.Poll(ctx, 50*time.Millisecond, func() (bool, error) { return done(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// noted waits for a note of the task obey, and returns the processes in it.
func noted(t *testing.T, note string) (pids []int) {
	t.Helper()
	until(t, "the task has run", func() bool {
		data, err := os.ReadFile(note)
		for field := range strings.FieldsSeq(string(data)) {
			pids = append(pids, 0)
			fmt.Sscan(field, &pids[len(pids)-1]) //nolint:errcheck // The task wrote numbers.
		}
		return err == nil
	})
	return pids
}

func alive(pid int) bool {
	processes, _ := proctree.New(pid).Processes()
	return slices.ContainsFunc(processes, func(p proctree.Process) bool { return p.PID == pid })
}

func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

func TestTheDefaultNodeIsWhatThisProcessMayUse(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "3, GPU-8932f937,-1,5")
	b := local.New(local.Options{})
	nodes, err := b.Nodes(t.Context())
	must(t, err)
	memory, err := cgroup.Self().Memory()
	must(t, err)
	if r := nodes[0].Resources; len(nodes) != 1 || r.CPU != max(cgroup.Self().CPUs(), 1) || r.Memory != memory.Limit || r.Disk == 0 || r.GPU != 2 {
		t.Errorf("got %+v", nodes)
	}
	if got := result(t, submit(t, b, limits, 0, cluster.Options{Resources: cluster.Resources{GPU: 2}})); !strings.Contains(got, `"3,GPU-8932f937"`) {
		t.Errorf("a worker with both GPUs got %s", got)
	}
	_, err = cluster.Submit(t.Context(), b, limits, []int{0}, cluster.Options{Resources: cluster.Resources{Memory: memory.Limit}})
	if unfit, ok := errors.AsType[*placement.UnfitError](err); !ok || unfit.Resource != "memory" {
		t.Errorf("a request for all the memory gave %v", err)
	}
}

func TestWorkersAreHeldToWhatTheyAskedFor(t *testing.T) {
	b := local.New(oneNode(cluster.Resources{CPU: 8, Memory: 8 << 30, GPU: 2}))
	for want, opts := range map[string]cluster.Options{
		`3 900000000 "" true`:  {Resources: cluster.Resources{CPU: 2.5, Memory: 1e9}},
		`1 900000000 "0" true`: {Resources: cluster.Resources{CPU: 0.1, Memory: 1e9, GPU: 0.5}},
		`5 1048576000 "" true`: {Env: []string{"GOMAXPROCS=5", "GOMEMLIMIT=1000MiB"}},
		// With no need stated, the limit is the node's.
		`2 7730941131 "" true`: {Resources: cluster.Resources{CPU: 2}},
	} {
		if got := result(t, submit(t, b, limits, 0, opts)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBadNodesAreAnError(t *testing.T) {
	_, err := cluster.Submit(t.Context(), local.New(oneNode(cluster.Resources{CPU: -1})), limits, []int{0}, cluster.Options{})
	if err == nil || !strings.Contains(err.Error(), `node "box"`) {
		t.Errorf("got %v", err)
	}
}

func TestTheNewestRetriableWorkerIsKilledAboveTheThreshold(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies each process's memory")
	}
	var log bytes.Buffer
	b := local.New(local.Options{
		Nodes:  []placement.Node{{Name: "box", Resources: cluster.Resources{CPU: 3, Memory: 400 << 20}, MemoryThreshold: 0.5}},
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	dir := t.TempDir()
	var jobs []*cluster.Job[int]
	for i, retries := range []int{0, 0, cluster.Never} { // Any two fit, and three do not.
		note := filepath.Join(dir, fmt.Sprint(i))
		jobs = append(jobs, submit(t, b, obey, orders{Hold: 70, Note: note}, cluster.Options{Retry: cluster.Retry{OutOfMemory: retries, Backoff: time.Hour}}))
		noted(t, note)
	}
	until(t, "the second has ended", func() bool { return jobs[1].Processes()[0].State.Ended() })
	if s := jobs[1].Processes()[0]; s.State != cluster.OutOfMemory || !strings.Contains(s.Reason, "above its threshold of 200 MiB") {
		t.Errorf("got %+v", s)
	}
	for _, i := range []int{0, 2} {
		if s := jobs[i].Processes()[0]; s.State.Ended() {
			t.Errorf("job %d: got %+v", i, s)
		}
		must(t, jobs[i].Close())
	}
	if strings.Count(log.String(), "killing a process for memory") != 1 {
		t.Errorf("the log says %q", &log)
	}
}

func TestNothingIsLeftAfterClose(t *testing.T) {
	scratch, note := t.TempDir(), filepath.Join(t.TempDir(), "note")
	t.Setenv("TMPDIR", scratch)
	job := submit(t, local.New(local.Options{Grace: 100 * time.Millisecond}), obey, orders{Litter: true, Deaf: true, Note: note}, cluster.Options{})
	pids := noted(t, note)
	if must(t, job.Close()); len(pids) != 3 || !isEmpty(scratch) {
		t.Errorf("files are left in %s", scratch)
	}
	until(t, "the processes have gone", func() bool { return !slices.ContainsFunc(pids, alive) })
}

// envNote makes the test binary a driver, whose worker leaves that note.
const envNote = "LOCAL_TEST_NOTE"

func drive(note string) error {
	job, err := cluster.Submit(context.Background(), local.New(local.Options{}), obey, []orders{{Litter: true, Deaf: true, Note: note}}, cluster.Options{})
	if err != nil {
		return err
	}
	return job.Wait(context.Background())
}

func startDriver(t *testing.T, program, scratch, note string) *exec.Cmd {
	t.Helper()
	driver := exec.CommandContext(t.Context(), program)
	driver.Env, driver.Stderr = append(os.Environ(), "TMPDIR="+scratch, envNote+"="+note), t.Output()
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, driver.Start())
	t.Cleanup(func() {
		_ = driver.Wait() // It has been killed.
		until(t, "the files have gone", func() bool { return isEmpty(scratch) })
	})
	return driver
}

func TestNothingIsLeftAfterTheDriverIsKilled(t *testing.T) {
	scratch, note := filepath.Join(t.TempDir(), `a b'"$(é)`), filepath.Join(t.TempDir(), "note")
	must(t, os.Mkdir(scratch, 0o700))
	driver := startDriver(t, os.Args[0], scratch, note)
	pids := noted(t, note)
	if isEmpty(scratch) || len(pids) != 3 || !alive(pids[2]) {
		t.Fatalf("there is nothing to clear up: %v", pids)
	}
	must(t, syscall.Kill(-driver.Process.Pid, syscall.SIGKILL))
	until(t, "all has gone", func() bool { return isEmpty(scratch) && !slices.ContainsFunc(pids, alive) })
}

func TestAReplacementRunsTheDriversOwnBuild(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux keeps a program that was replaced")
	}
	program, note := filepath.Join(t.TempDir(), "program"), filepath.Join(t.TempDir(), "note")
	must(t, exec.CommandContext(t.Context(), "cp", os.Args[0], program).Run())
	startDriver(t, program, t.TempDir(), note)
	first := noted(t, note)
	must(t, errors.Join(os.Remove(note), os.Remove(program), os.WriteFile(program, []byte("#!/bin/sh\nexit 9\n"), 0o700)))
	must(t, syscall.Kill(first[0], syscall.SIGKILL))
	if second := noted(t, note); second[0] == first[0] {
		t.Errorf("both workers were process %d", first[0])
	}
	until(t, "the first worker's children have gone", func() bool { return !slices.ContainsFunc(first, alive) })
}

func TestASuspendedWorkerIsReplaced(t *testing.T) {
	job := submit(t, local.New(local.Options{}), obey, orders{Suspend: true}, cluster.Options{Silence: 2 * time.Second})
	if attempt := result(t, job); attempt < 2 || job.Processes()[0].Reason != "no heartbeat for 2s" {
		t.Errorf("attempt %d finished, after %+v", attempt, job.Processes()[0])
	}
}

func TestAProgramThatCannotRunIsExplained(t *testing.T) {
	b, ref := local.New(local.Options{}), cluster.JobRef{ID: "job"}
	for number, test := range []struct {
		command []string
		state   cluster.State
		reason  string
	}{
		{[]string{"/no/such/program"}, cluster.Rejected, "no such file"},
		{[]string{"sh", "-c", "echo cannot load libfoo >&2; exit 127"}, cluster.Failed, `it printed "cannot load libfoo"`},
	} {
		must(t, b.Start(t.Context(), cluster.Launch{Job: ref, Number: number, Request: placement.One(cluster.Resources{}), Command: test.command}))
		for s := range b.Watch(t.Context(), ref) {
			if s.Launch == number && s.State.Ended() {
				if s.State != test.state || !strings.Contains(s.Reason, test.reason) {
					t.Errorf("%q: got %+v", test.command, s)
				}
				break
			}
		}
	}
}
