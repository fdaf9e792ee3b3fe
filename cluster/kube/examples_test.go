//go:build engines

package kube_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

// sweepThrough counts primes in one pod, and has something befall it in the middle of its work.
func sweepThrough(l *lab, want enginetest.Swept, mishap func(pod string)) {
	brief := l.write("pod.yaml", "spec: {terminationGracePeriodSeconds: 1}") // A frozen worker does not hear SIGTERM.
	cmd := enginetest.Example(l.t, "sweep", l.flags(append(enginetest.SweepFlags(l.path("job")), "-memory=56MiB", "-kube-template="+brief)...)...)
	var out strings.Builder
	cmd.Stdout = &out
	must(l.t, cmd.Start())
	enginetest.FreezeWorker(l.t, l.path("job"))
	mishap(l.pods()[0].Name)
	must(l.t, cmd.Wait())

	var got enginetest.Swept
	must(l.t, json.Unmarshal([]byte(out.String()), &got))
	if want.Primes = enginetest.SweepPrimes; got != want {
		l.t.Errorf("got %+v, want %+v", got, want)
	}
	l.awaitEmpty()
}

func TestSweepThroughAPreemption(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	sweepThrough(l, enginetest.Swept{Preemptions: 1}, func(string) { l.preempt(anyWorker) })
}

func TestSweepThroughAnOOMKill(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	sweepThrough(l, enginetest.Swept{OutOfMemory: 1}, func(pod string) {
		// Files in memory count towards the container's limit, and the kernel kills its largest process: the worker.
		l.awaitRunning(pod)
		_ = l.command("exec", pod, "--", "sh", "-c", "cat /dev/zero >/dev/shm/ballast").Run()
	})
}

// These are the manual's steps, in a namespace of their own.
func TestDriverRunsInsideTheCluster(t *testing.T) {
	t.Parallel()
	l := newNamespace(t)
	must(t, os.Chown(l.dir, 1000, 1000))
	l.create(volume, l.name, l.dir)
	l.kubectl("apply", "-f", "rbac.yaml")
	manifest, err := os.ReadFile("driver.yaml")
	must(t, err)
	// The lab has no Services, so the pod finds the API server on the node's network.
	l.create("%s", strings.NewReplacer("debian:12", image, "  containers:", "  hostNetwork: true\n  containers:").Replace(string(manifest)))
	l.wait("--for=condition=Ready", "pod/driver")
	l.awaitRight("millrace", "create", "jobs")
	l.kubectl("cp", enginetest.Example(t, "sweep").Path, "driver:/scratch/sweep")
	said := l.kubectl("exec", "driver", "--", "env", "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=6443",
		"/scratch/sweep", "-below", "1000000", "-workers", "2", "-dir", "/scratch/primes",
		"-backend", "kube", "-kube-image", image, "-kube-claim", "scratch", "-kube-mount", "/scratch")
	if !strings.HasPrefix(said, "78498 primes") {
		t.Errorf("the driver said %q", said)
	}
	l.awaitEmpty()
}

func TestTrainsoakRunsInPods(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	photos := l.path("photos")
	must(t, os.CopyFS(photos, ingesttest.Photos(64, 4, 1)))
	got := enginetest.Trainsoak(t, enginetest.Example(t, "trainsoak", l.flags(
		"-data", photos, "-format", "folder", "-epochs", "50", "-workers", "2", "-loaders", "1", "-cpus", "1", "-profile", "-out", l.path("out"), "-json")...),
		l.path("out"), 50)

	addresses := make(map[string]bool)
	for _, m := range got.Members {
		addresses[m.Host] = true
	}
	profiles, _ := filepath.Glob(filepath.Join(got.Profiles, "*.cpu.pprof"))
	if got.Images != 50*64 || len(addresses) != 3 || len(profiles) != 4 {
		t.Errorf("got %+v and the profiles %q, want three pods' and the merged one", got, profiles)
	}
	l.awaitEmpty()
}

// MILLRACE_KUBE_GROUPS sets another size.
func TestSchedulerBindsAThousandGroups(t *testing.T) {
	l := newLab(t) // not parallel, for it takes all the machine has
	groups, err := strconv.Atoi(cmp.Or(os.Getenv("MILLRACE_KUBE_GROUPS"), "1000"))
	must(t, err)
	l.standIns("n", groups/10)
	got := enginetest.JSON[struct {
		Groups      int                `json:"groups_ready"`
		BindingOnly bool               `json:"binding_only"`
		Seconds     float64            `json:"all_ready_seconds"`
		Rate        float64            `json:"placements_per_second"`
		Ready       map[string]float64 `json:"ready_seconds"`
	}](t, enginetest.Example(t, "scaletest", l.flags(
		"-groups", fmt.Sprint(groups), "-kube-template", l.write("pod.yaml", l.onStandIns()), "-shared", l.dir, "-json")...))
	t.Logf("%+v", got)
	if got.Groups != groups || !got.BindingOnly || got.Ready["count"] != float64(groups) || got.Ready["p99"] > got.Seconds {
		t.Errorf("want %d groups, with the times of binding only", groups)
	}
	l.ctx = t.Context() // Collecting the pods takes longer than binding them.
	l.awaitEmpty()
	l.kubectl("delete", "nodes", "-l", "lab="+l.name, "--wait=false")
}
