//go:build engines

package kube_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/internal/shareddir"
)

// A gate is an input that says "began-NAME-ATTEMPT" in a directory, and then waits there for the file Opens, if it
// names one. If Freeze is set, the first attempt stops its whole process.
type gate struct {
	Dir, Name, Opens string
	Freeze           bool
}

var pass = cluster.NewTask("pass", func(ctx context.Context, g gate) (string, error) {
	name := fmt.Sprint(g.Name, "-", cluster.Self(ctx).Attempt)
	err := os.WriteFile(filepath.Join(g.Dir, "began-"+name), fmt.Append(nil, os.Getpid()), 0o600)
	if g.Freeze && cluster.Self(ctx).Attempt == 1 {
		// The signal takes a moment to reach every thread, and the attempt ignores being cancelled.
		err = errors.Join(err, syscall.Kill(os.Getpid(), syscall.SIGSTOP))
		ctx, g.Opens = context.WithoutCancel(ctx), "began-"+g.Name+"-2"
	}
	return name, errors.Join(err, shareddir.Poll(ctx, 100*time.Millisecond, func() (bool, error) {
		_, err := os.Stat(filepath.Join(g.Dir, g.Opens))
		return err == nil, nil
	}))
})

func TestMain(m *testing.M) {
	clustertest.ServeIfWorker(pass)
	if len(os.Args) == 4 && os.Args[1] == "submit-and-crash" {
		_, err := submitGates(context.Background(), os.Args[2], os.Args[3])
		fmt.Fprintln(os.Stderr, "submitted:", err)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	m.Run()
}

func submitGates(ctx context.Context, namespace, dir string) (*cluster.Job[string], error) {
	b, err := kube.New(image, kube.Options{Namespace: namespace, Claim: "scratch", Mount: shared})
	if err != nil {
		return nil, err
	}
	gates := []gate{{Dir: dir, Name: "a"}, {Dir: dir, Name: "b", Opens: "go"}, {Dir: dir, Name: "c"}}
	return cluster.Submit(ctx, b, pass, gates, cluster.Options{Dir: filepath.Join(dir, "job"), Workers: 1})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	clustertest.TestBackend(t, func(*testing.T) cluster.Backend { return l.backend(kube.Options{}) }, clustertest.SuiteOptions{
		Dir: l.dir, Resources: cluster.Resources{CPU: 0.25}, Timeout: enginetest.Patience, MemoryLimit: 96 << 20,
		Preempt: func(_ context.Context, s cluster.Status) error {
			l.preempt(fmt.Sprintf(`millrace/job: %s, millrace/role: %s, batch.kubernetes.io/job-completion-index: "%d"`, s.Job.ID, s.Role, s.Index))
			return nil
		},
	})
}

func (l *lab) wantResults(job *cluster.Job[string], want ...string) {
	l.t.Helper()
	var got []string
	for result, err := range job.Results(l.ctx) {
		must(l.t, err)
		got = append(got, result)
	}
	if !slices.Equal(got, want) {
		l.t.Errorf("the results are %q, want %q", got, want)
	}
	must(l.t, job.Close())
}

func TestPreemptedJobFinishesWithNoDriver(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for range 2 {
		if out, _ := exec.CommandContext(l.ctx, os.Args[0], "submit-and-crash", l.name, l.dir).CombinedOutput(); string(out) != "submitted: <nil>\n" {
			t.Fatalf("the driver said %q", out)
		}
	}
	l.awaitFile("began-b-1")
	if pods := l.pods(); len(pods) != 1 {
		t.Fatalf("two submissions made %d pods", len(pods))
	}
	l.preempt(anyWorker)
	l.awaitFile("began-b-2")
	l.write("go", "now")
	l.wait("--for=condition=Complete", "jobs", "--all") // so no pod holds on to a node

	job, err := submitGates(l.ctx, l.name, l.dir)
	must(t, err)
	if p, err := job.Progress(); err != nil || p.Done != 3 || p.Preemptions != 1 || p.Failures != 0 {
		t.Errorf("on attaching, the progress is %+v, %v", p, err)
	}
	l.wantResults(job, "a-1", "b-2", "c-1")
	l.awaitEmpty()
}

func TestPreemptedGroupFinishesWithNoDriver(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	g, err := cluster.SubmitGroup(l.ctx, l.backend(kube.Options{}), []cluster.Role{
		{Name: "head", Count: 1, Run: pass.With(gate{Dir: l.dir, Name: "head", Opens: "began-worker-2"})},
		{Name: "worker", Count: 1, Run: pass.With(gate{Dir: l.dir, Name: "worker", Opens: "began-head-2"})},
	}, cluster.Options{Dir: l.path("job")})
	must(t, err)
	must(t, g.Detach())
	l.awaitFile("began-worker-1")
	l.preempt(anyWorker)
	l.wait("--for=condition=Complete", "jobs", "--all")

	g, err = cluster.OpenGroup(l.backend(kube.Options{}), l.path("job"))
	must(t, err)
	if got, err := cluster.Members[string](g, "head"); err != nil || !slices.Equal(got, []string{"head-2"}) {
		t.Errorf("the head's result is %q, %v", got, err)
	}
	must(t, g.Remove(l.ctx))
	l.awaitEmpty()
}

func TestWorkersExistOnlyWhileThereIsWork(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	gates := []gate{{Dir: l.dir, Name: "a", Opens: "go"}, {Dir: l.dir, Name: "b"}, {Dir: l.dir, Name: "c"}}
	job, err := cluster.Submit(l.ctx, l.backend(kube.Options{}), pass, gates, cluster.Options{Dir: l.path("job"), ChunkSize: 1})
	must(t, err)
	l.awaitFile("began-c-1")
	l.await("the idle workers to leave", func() bool {
		return len(slices.DeleteFunc(l.pods(), func(p corev1.Pod) bool {
			return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
		})) == 1
	})
	l.write("go", "now")
	l.wantResults(job, "a-1", "b-1", "c-1")
	l.awaitEmpty()
}

func TestOldAttemptBesideItsReplacementChangesNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	// The hook holds SIGTERM back, as a node that is cut off would.
	deaf := parse[*corev1.PodTemplateSpec](t, "spec: {terminationGracePeriodSeconds: 900, containers: [{lifecycle: {preStop: {sleep: {seconds: 900}}}}]}")
	gates := []gate{{Dir: l.dir, Name: "a", Freeze: true}, {Dir: l.dir, Name: "b", Opens: "go"}}
	job, err := cluster.Submit(l.ctx, l.backend(kube.Options{Template: deaf}), pass, gates,
		cluster.Options{Dir: l.path("job"), Workers: 1, Silence: 45 * time.Second})
	must(t, err)
	pid := l.awaitFile("began-a-1")
	old := l.pods()[0].Name
	l.awaitFile("began-b-1")
	l.kubectl("exec", old, "--", "sh", "-c", "kill -CONT "+pid)
	// The pod's status stands still during the hook.
	l.await("the old attempt to end", func() bool { return l.command("exec", old, "--", "true").Run() != nil })
	l.write("go", "now")
	l.wantResults(job, "a-2", "b-1")
}
