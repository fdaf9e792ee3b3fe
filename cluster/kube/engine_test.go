//go:build engines

package kube_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

func TestWatchAndStartSurviveARestartOfTheAPIServer(t *testing.T) {
	l := newLab(t) // not parallel, for everybody loses the server
	b := l.backend(kube.Options{})
	first := l.start(b, launch(t, workers(1)), "until [ -e "+l.path("go")+" ]; do sleep 0.1; done; exit 7")
	var second cluster.Launch
	for s, err := range b.Watch(l.ctx, first.Job) {
		must(t, err)
		if s.State == cluster.Running && second.Number == 0 {
			text, err := os.ReadFile(os.Getenv("MILLRACE_KUBE_APISERVER"))
			must(t, err)
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			must(t, err)
			must(t, syscall.Kill(pid, syscall.SIGKILL))
			l.write("go", "now")
			second = l.start(b, launch(t, workers(1)), "true")
		}
		if s.State.Ended() {
			if s.State != cluster.Failed || s.ExitCode != 7 {
				t.Errorf("got %+v, want exit status 7", s)
			}
			l.until(b, second, func(s cluster.Status) bool { return s.State == cluster.Done })
			return
		}
	}
	t.Fatal("the watch told of no ending")
}

func TestHeadStaysEmpty(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for _, pool := range []string{"head", "gpu", "cpu"} {
		l.standIns(pool, 1)
	}
	declared, err := placement.ReadNodes(strings.NewReader(fmt.Sprintf(`groups:
- {name: %[1]s-head-0, cpu: 0, memory: 64GiB}
- {name: gpu, cpu: 0, gpu: 2, memory: 64GiB, labels: {pool: %[1]s-gpu}}
- {name: cpu, cpu: 16, memory: 64GiB, labels: {pool: %[1]s-cpu}}`, l.name)))
	must(t, err)
	pools := func(nodes []placement.Node, role placement.Role) (used []string) {
		b := l.backend(kube.Options{Nodes: nodes, Template: parse[*corev1.PodTemplateSpec](t, l.onStandIns())})
		for _, s := range l.until(b, l.start(b, launch(t, role), "true"), placed) {
			used = append(used, strings.Split(s.Node, "-")[1])
		}
		slices.Sort(used)
		return slices.Compact(used)
	}
	if got := pools(declared, workers(12)); !slices.Equal(got, []string{"cpu"}) {
		t.Errorf("CPU work went to %v", got)
	}
	if got := pools(declared, placement.Role{Name: "w", Count: 2, Resources: placement.Resources{GPU: 1}}); !slices.Equal(got, []string{"gpu"}) {
		t.Errorf("GPU work went to %v", got)
	}
	if got := pools(nil, workers(6)); !slices.Contains(got, "head") {
		t.Errorf("with no groups declared work went to %v, so the head was safe anyway", got)
	}
}

func TestStrictStrategiesHold(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.standIns("n", 4)
	b := l.backend(kube.Options{Template: parse[*corev1.PodTemplateSpec](t, l.onStandIns())})
	// The packed group comes first, and unbalances the nodes.
	for i, strategy := range []placement.Strategy{placement.StrictPack, placement.StrictSpread} {
		g, nodes := launch(t, head, workers(3)), make(map[string]bool)
		g.Strategy = strategy
		for _, s := range l.until(b, l.start(b, g, "true"), placed) {
			nodes[s.Node] = true
		}
		if want := []int{1, 4}[i]; len(nodes) != want {
			t.Errorf("%v used %v, want %d nodes", strategy, nodes, want)
		}
	}
}

func TestStopsAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	b := l.backend(kube.Options{})
	started := l.start(b, launch(t, placement.Role{Name: "w", Count: 8, Resources: placement.Resources{CPU: 1000}}), "true")
	var stops sync.WaitGroup
	for _, p := range started.Processes() {
		stops.Go(func() {
			if err := b.Stop(l.ctx, p); err != nil {
				t.Error(err)
			}
		})
	}
	stops.Wait()
	l.until(b, started, func(s cluster.Status) bool { return s.State == cluster.Stopped })
}

func TestPodOfADeletedNodeIsRestarted(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.standIns("n", 2)
	b := l.backend(kube.Options{Template: parse[*corev1.PodTemplateSpec](t, l.onStandIns())})
	started := l.start(b, launch(t, workers(1)), "true")
	lost := l.until(b, started, placed)[0].Node
	l.kubectl("delete", "node", lost)
	if s := l.until(b, started, func(s cluster.Status) bool { return placed(s) && s.Node != lost })[0]; s.Restarts != 1 {
		t.Errorf("got %+v, want one restart", s)
	}
}

func TestGroupThatStartsInPartGivesItsPodsBack(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	b := l.backend(kube.Options{StartTimeout: time.Second})
	huge := placement.Role{Name: "huge", Count: 1, Resources: placement.Resources{CPU: 1000}}
	started := l.start(b, launch(t, head, huge), "exec sleep 600")
	l.await("the head to run, and the other to be turned down", func() bool { // unwatched, so that the deadline has not begun
		pods := l.pods()
		return len(pods) == 2 && pods[0].Status.Phase == corev1.PodRunning && len(pods[1].Status.Conditions) > 0
	})
	for _, s := range l.until(b, started, ended) {
		if s.State != cluster.Rejected || !strings.Contains(s.Reason, "huge 0 had not started") || !strings.Contains(s.Reason, "Insufficient cpu") {
			t.Errorf("got %+v", s)
		}
	}
	must(t, b.Start(l.ctx, started))
	l.await("the pods to go", func() bool { return len(l.pods()) == 0 })
	l.wait("--for=condition=Failed", "jobs", "--all") // and so they expire
}

func TestWhatCannotStartIsReportedWithTheEnginesReason(t *testing.T) {
	t.Parallel()
	registry := serveImage(t)
	for name, c := range map[string]struct {
		image, template string
		prepare         []string
		reason          string // a pattern that only the lasting reason matches, and none of the warnings that come before it
	}{
		"missing image":  {image: registry + "/missing:1", reason: "ErrImagePull: .*not found"},
		"bad image name": {image: registry + "/UPPER", reason: "InvalidImageName: "},
		"missing secret": {image: image, template: "spec: {volumes: [{name: s, secret: {secretName: absent}}], containers: [{volumeMounts: [{name: s, mountPath: /s}]}]}", reason: `secret "absent" not found`},
		"full quota":     {image: image, prepare: []string{"create", "quota", "q", "--hard=pods=0,count/jobs.batch=1"}, reason: "exceeded quota"},
		"missing class":  {image: image, template: "spec: {priorityClassName: absent}", reason: "no PriorityClass with name absent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			if c.prepare != nil {
				l.kubectl(c.prepare...)
				l.wait("--for=jsonpath={.status.used.pods}=0", "quota/q")
			}
			opts, reason := kube.Options{Template: parse[*corev1.PodTemplateSpec](t, c.template)}, regexp.MustCompile(c.reason)
			b := l.backendFor(c.image, opts)
			started := l.start(b, launch(t, workers(1)), "true")
			l.until(b, started, func(s cluster.Status) bool { return reason.MatchString(s.Reason) })

			opts.StartTimeout = time.Second
			b = l.backendFor(c.image, opts)
			must(t, b.Start(l.ctx, started))
			if s := l.until(b, started, ended)[0]; s.State != cluster.Rejected || !reason.MatchString(s.Reason) {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestPreloadPutsTheImageOnTheNode(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	registry := serveImage(t)
	must(t, l.backendFor(registry+"/present:1", kube.Options{}).Preload(l.ctx, placement.Role{}))
	l.awaitEmpty()

	never := parse[*corev1.PodTemplateSpec](t, "spec: {containers: [{imagePullPolicy: Never}]}")
	must(t, l.backendFor(registry+"/present:1", kube.Options{Template: never}).Preload(l.ctx, placement.Role{}))
	wantError(t, l.backendFor(registry+"/missing:1", kube.Options{Template: never}).Preload(l.ctx, placement.Role{}),
		realNode+" does not have the image: ErrImageNeverPull")
	l.awaitEmpty()
}

func TestAbandonedPreloadExpires(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	// An account that cannot delete stands for a driver that was killed.
	l.kubectl("create", "role", "r", "--verb=create,get,list,watch", "--resource=jobs,daemonsets,pods,events")
	l.kubectl("create", "rolebinding", "r", "--role=r", "--serviceaccount="+l.name+":default")
	if l.backend(kube.Options{Config: l.configFor("default"), StartTimeout: time.Second}).Preload(l.ctx, placement.Role{}) == nil {
		t.Fatal("Preload did not report that it could not clear up")
	}
	if l.kubectl("get", "daemonsets", "-o", "name") == "" {
		t.Fatal("there is no DaemonSet to expire")
	}
	l.awaitEmpty()
}

// serveImage starts a registry that has one image, present:1, with no program in it, and returns its address.
func serveImage(t *testing.T) string {
	t.Helper()
	enginetest.Need(t, "kube")
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	must(t, files.WriteHeader(&tar.Header{Name: t.Name(), Mode: 0o644}))
	must(t, files.Close())
	blobs := make(map[string][]byte)
	add := func(blob []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
		blobs[digest] = blob
		return digest
	}
	const oci = "application/vnd.oci.image."
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, add(layer.Bytes()))
	blobs["1"] = blobs[add(fmt.Appendf(nil,
		`{"schemaVersion": 2, "config": {"mediaType": %q, "digest": %q, "size": %d}, "layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
		oci+"config.v1+json", add(config), len(config), oci+"layer.v1.tar", add(layer.Bytes()), layer.Len()))]
	mux := http.NewServeMux()
	mux.HandleFunc("/v2/present/{kind}/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", oci+"manifest.v1+json")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blobs[r.PathValue("name")]))
	})
	registry := httptest.NewServer(mux)
	t.Cleanup(registry.Close)
	return registry.Listener.Addr().String()
}
