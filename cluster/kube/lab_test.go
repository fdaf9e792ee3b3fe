//go:build engines

package kube_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/enginetest"
	"github.com/millrace/millrace/cluster/kube"
)

// realNode is the one with a kubelet.
const realNode = "127.0.0.1"

var image, shared = os.Getenv("MILLRACE_KUBE_IMAGE"), os.Getenv("MILLRACE_SHARED")

// volume is the manifest of a folder that only the claim "scratch" of one namespace may use.
const volume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {accessModes: [ReadWriteMany], capacity: {storage: 10Gi}, hostPath: {path: %[2]q}, claimRef: {namespace: %[1]s, name: scratch}}`

// A lab is one test's namespace.
type lab struct {
	t    *testing.T
	ctx  context.Context
	name string
	dir  string
}

// newLab returns a lab with a claim on the shared folder.
func newLab(t *testing.T) *lab {
	t.Helper()
	l := newNamespace(t)
	l.create(volume+`
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}`, l.name, shared)
	l.wait("--for=jsonpath={.status.phase}=Bound", "pvc/scratch")
	return l
}

func newNamespace(t *testing.T) *lab {
	t.Helper()
	enginetest.Need(t, "kube")
	ctx, cancel := context.WithTimeout(t.Context(), enginetest.Patience)
	t.Cleanup(cancel)
	l := &lab{t: t, ctx: ctx, name: "t" + strings.ToLower(rand.Text()[:8]), dir: enginetest.Dir(t)}
	l.kubectl("create", "namespace", l.name)
	l.wait("--for=create", "serviceaccount/default")
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := exec.Command("kubectl", "-n", l.name, "get", "jobs,pods,events", "-o", "wide").CombinedOutput()
			t.Logf("%.8000s", out)
		}
	})
	return l
}

func (l *lab) command(args ...string) *exec.Cmd {
	return exec.CommandContext(l.ctx, "kubectl", append([]string{"--namespace", l.name}, args...)...)
}

func (l *lab) kubectl(args ...string) string {
	l.t.Helper()
	return enginetest.Output(l.t, l.command(args...))
}

// wait is kubectl's, which by itself gives up after 30 s.
func (l *lab) wait(args ...string) {
	l.t.Helper()
	l.kubectl(append([]string{"wait", "--timeout=" + enginetest.Patience.String()}, args...)...)
}

// awaitRunning waits until a pod can be entered, which is some time after its process has started.
func (l *lab) awaitRunning(pod string) {
	l.t.Helper()
	l.wait("--for=jsonpath={.status.phase}=Running", "pod/"+pod)
}

// awaitRight waits until the API server has heard of a service account's new role.
func (l *lab) awaitRight(account, verb, resource string) {
	l.t.Helper()
	l.await("the role of "+account, func() bool {
		return l.command("auth", "can-i", verb, resource, "--as=system:serviceaccount:"+l.name+":"+account).Run() == nil
	})
}

func (l *lab) create(manifest string, args ...any) {
	l.t.Helper()
	cmd := l.command("create", "-f", "-")
	cmd.Stdin = strings.NewReader("---\n" + fmt.Sprintf(manifest, args...))
	enginetest.Output(l.t, cmd)
}

func (l *lab) pods() []corev1.Pod {
	l.t.Helper()
	return enginetest.JSON[corev1.PodList](l.t, l.command("get", "pods", "-l", "app.kubernetes.io/managed-by=millrace", "-o", "json")).Items
}

// await is for conditions that are dear to check.
func (l *lab) await(what string, happened func() bool) {
	l.t.Helper()
	enginetest.Await(l.t, what, func() bool {
		if happened() {
			return true
		}
		time.Sleep(time.Second)
		return false
	})
}

func (l *lab) awaitEmpty() {
	l.t.Helper()
	for _, path := range []string{"/apis/batch/v1/namespaces/%s/jobs", "/apis/apps/v1/namespaces/%s/daemonsets", "/api/v1/namespaces/%s/pods"} {
		path = fmt.Sprintf(path, l.name) + "?limit=1&labelSelector=app.kubernetes.io/managed-by=millrace"
		first := func() types.UID {
			if items := enginetest.JSON[metav1.PartialObjectMetadataList](l.t, l.command("get", "--raw", path)).Items; len(items) > 0 {
				return items[0].UID
			}
			return ""
		}
		// Thousands of pods take minutes to collect, so each that goes renews the patience.
		for left := first(); left != ""; {
			l.await("more to go from "+path, func() bool {
				before := left
				time.Sleep(time.Second / 2)
				left = first()
				return left != before
			})
		}
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name, text string) string {
	l.t.Helper()
	must(l.t, os.WriteFile(l.path(name), []byte(text), 0o600))
	return l.path(name)
}

// awaitFile waits for a file in the test's directory that matches a pattern, and returns its content.
func (l *lab) awaitFile(pattern string) string {
	l.t.Helper()
	var text []byte
	enginetest.Await(l.t, pattern, func() bool {
		if found, _ := filepath.Glob(l.path(pattern)); len(found) > 0 {
			text, _ = os.ReadFile(found[0])
		}
		return len(text) > 0
	})
	return string(text)
}

func (l *lab) backend(opts kube.Options) *kube.Backend { return l.backendFor(image, opts) }

func (l *lab) backendFor(image string, opts kube.Options) *kube.Backend {
	l.t.Helper()
	opts.Namespace, opts.Claim, opts.Mount = l.name, "scratch", shared
	b, err := kube.New(image, opts)
	must(l.t, err)
	return b
}

// configFor returns the configuration of one of the namespace's service accounts.
func (l *lab) configFor(account string) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	must(l.t, err)
	l.awaitRight(account, "create", "jobs")
	config.BearerToken = l.kubectl("create", "token", account)
	return config
}

// flags returns those that take an example to the lab, and then the others.
func (l *lab) flags(others ...string) []string {
	return append([]string{
		"-backend", "kube", "-kube-namespace", l.name, "-kube-image", image, "-kube-claim", "scratch", "-kube-mount", shared,
	}, others...)
}

// preempt has the scheduler preempt the pods that have some labels, for a pod of higher priority that cannot share a
// node with them. That pod is withdrawn at once, so that their replacements find room.
func (l *lab) preempt(labels string) {
	name := "urgent-" + strings.ToLower(rand.Text()[:8])
	l.create(`
apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  priorityClassName: urgent
  terminationGracePeriodSeconds: 0
  restartPolicy: Never
  containers: [{name: c, image: %[2]s, command: ["true"]}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {%[3]s}}}]`,
		name, image, labels)
	uid := l.kubectl("get", "pod", name, "-o", "jsonpath={.metadata.uid}")
	l.await("the preemption", func() bool {
		return strings.Contains(l.kubectl("get", "events", "--field-selector=reason=Preempted", "-o", "jsonpath={..message}"), uid)
	})
	l.kubectl("delete", "pod", name, "--wait=false")
}

const anyWorker = "millrace/role: worker"

// standIns adds nodes with no kubelet, of 16 CPUs each, on which the scheduler binds only pods that tolerate them.
func (l *lab) standIns(prefix string, count int) {
	var manifest strings.Builder
	for i := range count {
		fmt.Fprintf(&manifest, `---
apiVersion: v1
kind: Node
metadata:
  name: %[1]s-%[2]d
  labels: {kubernetes.io/hostname: %[1]s-%[2]d, kubernetes.io/os: linux, kubernetes.io/arch: %[3]s, lab: %[4]s, pool: %[1]s}
spec: {taints: [{key: %[4]s, effect: NoSchedule}]}
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 2}
  conditions: [{type: Ready, status: "True"}]
`, l.name+"-"+prefix, i, runtime.GOARCH, l.name)
	}
	l.create("%s", &manifest)
}

// onStandIns is a template for the test's stand-in nodes. No kubelet confirms that a pod has gone, so none waits for one.
func (l *lab) onStandIns() string {
	return fmt.Sprintf("spec: {nodeSelector: {lab: %[1]s}, tolerations: [{key: %[1]s, operator: Exists}], terminationGracePeriodSeconds: 0}", l.name)
}

// start starts a shell script as a launch.
func (l *lab) start(b *kube.Backend, launch cluster.Launch, script string) cluster.Launch {
	l.t.Helper()
	launch.Job, launch.Command = cluster.JobRef{ID: "j" + strings.ToLower(rand.Text()[:8]), Dir: enginetest.Dir(l.t)}, []string{"sh", "-c", script}
	must(l.t, b.Start(l.ctx, launch))
	return launch
}

// until watches a launch until all its processes meet a condition, and returns them.
func (l *lab) until(b *kube.Backend, launch cluster.Launch, met func(cluster.Status) bool) (statuses []cluster.Status) {
	l.t.Helper()
	seen := make(map[cluster.Process]cluster.Status)
	for s, err := range b.Watch(l.ctx, launch.Job) {
		must(l.t, err)
		seen[s.Process], statuses = s, nil
		for _, p := range launch.Processes() {
			if s, ok := seen[p]; ok && met(s) {
				statuses = append(statuses, s)
			} else if s.State.Ended() {
				l.t.Fatalf("got %+v", s)
			}
		}
		if len(statuses) == len(launch.Processes()) {
			return statuses
		}
	}
	l.t.Fatalf("waited in vain; the processes are %+v", seen)
	return nil
}

func ended(s cluster.Status) bool  { return s.State.Ended() }
func placed(s cluster.Status) bool { return s.Node != "" }
