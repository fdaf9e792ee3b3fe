package kube_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func wantYAML[T any](t *testing.T, got T, want string) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got, parse[T](t, want)) {
		text, _ := yaml.Marshal(got)
		t.Errorf("got\n%s\nwant\n%s", text, want)
	}
}

func podFor(t *testing.T, opts kube.Options, l cluster.Launch) corev1.PodTemplateSpec {
	t.Helper()
	b, s := newBackend(t, opts)
	must(t, b.Start(t.Context(), l))
	return s.jobs()[0].Spec.Template
}

func TestResourcesBecomeRequestsAndLimits(t *testing.T) {
	for _, c := range []struct {
		need           placement.Resources
		template, want string
	}{
		{placement.Resources{}, "", "{requests: {cpu: 1}, limits: {cpu: 1}}"},
		{placement.Resources{GPU: 0.25}, "", "{requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}"},
		{
			placement.Resources{CPU: 1.1, Memory: 2 << 30, Disk: 1 << 20, Custom: map[string]float64{"example.com/seat": 2}},
			"",
			`{requests: {cpu: 1100m, memory: 2Gi, ephemeral-storage: 1Mi, example.com/seat: 2},
			  limits: {cpu: 2, memory: 2Gi, ephemeral-storage: 1Mi, example.com/seat: 2}}`,
		},
		{
			placement.Resources{CPU: 2, Memory: 1 << 30, GPU: 1},
			"{limits: {cpu: 1, memory: 4Gi, nvidia.com/gpu: 8, rdma/hca: 1}}",
			"{requests: {cpu: 2, memory: 1Gi, nvidia.com/gpu: 1}, limits: {cpu: 2, memory: 4Gi, nvidia.com/gpu: 1, rdma/hca: 1}}",
		},
	} {
		template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: parse[corev1.ResourceRequirements](t, c.template)}}}}
		pod := podFor(t, kube.Options{Template: template}, launch(t, placement.Role{Name: "w", Count: 1, Resources: c.need}))
		wantYAML(t, pod.Spec.Containers[0].Resources, c.want)
	}
}

func TestTemplateOptionsAndLaunchCombine(t *testing.T) {
	const text = `
metadata: {labels: {team: a}}
spec:
  tolerations: [{key: first, operator: Exists}]
  securityContext: {runAsUser: 7}
  containers:
  - {name: mine, image: other, args: [dropped], env: [{name: GOMAXPROCS, value: "9"}, {name: A, value: template}]}`
	template := parse[*corev1.PodTemplateSpec](t, text)
	l := launch(t, workers(1))
	l.Command, l.Env, l.Priority = append(l.Command, "$(A) $$"), []string{"A=$(HOME)"}, -1
	pod := podFor(t, kube.Options{
		Template: template, PriorityClasses: map[int]string{0: "usual", -1: "low"},
		Tolerations: []corev1.Toleration{{Key: "second", Operator: corev1.TolerationOpExists}},
	}, l)
	wantYAML(t, template, text)

	program := pod.Spec.Containers[0].Command[0]
	if !strings.HasPrefix(program, l.Job.Dir) {
		t.Errorf("the program %s is not in the job directory", program)
	}
	wantYAML(t, pod, fmt.Sprintf(`
metadata:
  labels: {team: a, app.kubernetes.io/managed-by: millrace, millrace/job: job, millrace/launch: "1", millrace/role: worker}
spec:
  restartPolicy: Never
  priorityClassName: low
  shareProcessNamespace: true
  automountServiceAccountToken: false
  securityContext: {runAsUser: 7}
  nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: %s}
  tolerations: [{key: first, operator: Exists}, {key: second, operator: Exists}]
  volumes: [{name: millrace, persistentVolumeClaim: {claimName: scratch}}]
  containers:
  - name: worker
    image: image.invalid/worker
    command: [%q, "$$(A) $$$$"]
    terminationMessagePolicy: FallbackToLogsOnError
    resources: {requests: {cpu: 1}, limits: {cpu: 1}}
    volumeMounts: [{name: millrace, mountPath: %q}]
    env:
    - {name: GOMAXPROCS, value: "1"}
    - {name: A, value: $$(HOME)}
    - {name: MILLRACE_ROLE, value: worker}
    - {name: MILLRACE_INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}}
    - {name: MILLRACE_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: MILLRACE_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: GOMAXPROCS, value: "9"}`, runtime.GOARCH, program, os.TempDir()))
}

func TestNodeGroupsBecomeAnAffinity(t *testing.T) {
	nodes, err := placement.ReadNodes(strings.NewReader(`groups:
- {name: head, cpu: 0, memory: 1GiB}
- {name: gpu, cpu: 0, gpu: 4, memory: 1GiB, labels: {pool: gpu, zone: a}}
- {name: cpu, cpu: 8, memory: 1GiB, spot: true, labels: {pool: cpu}}`))
	must(t, err)
	template := parse[*corev1.PodTemplateSpec](t, `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchExpressions: [{key: broken, operator: NotIn, values: ["true"]}]}]}}}}`)
	actual := map[string]map[string]string{
		"head": {}, "g1": {"pool": "gpu", "zone": "a"}, "g2": {"pool": "gpu", "zone": "b"},
		"c1": {"pool": "cpu", "ssd": "yes"}, "c2": {"pool": "cpu", "broken": "true"},
	}
	for want, role := range map[string]placement.Role{
		"c1 g2": {},
		"g1 g2": {Resources: placement.Resources{GPU: 1}},
		"c1":    {Selector: map[string]string{"spot": "true", "ssd": "yes"}},
		"g1":    {Selector: map[string]string{"group": "gpu"}, Resources: placement.Resources{GPU: 1}},
		"g2":    {Selector: map[string]string{"node": "g2"}},
	} {
		role.Name, role.Count = "w", 1
		affinity := podFor(t, kube.Options{Nodes: nodes, Template: template}, launch(t, role)).Spec.Affinity.NodeAffinity
		var got []string
		for name, labels := range actual {
			labels["metadata.name"] = name
			breaks := func(r corev1.NodeSelectorRequirement) bool {
				return slices.Contains(r.Values, labels[r.Key]) != (r.Operator == corev1.NodeSelectorOpIn)
			}
			if slices.ContainsFunc(affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
				return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), breaks)
			}) {
				got = append(got, name)
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%+v may use %v, want %s", role, got, want)
		}
	}
}

func TestStrategiesBecomeAffinitiesBetweenPods(t *testing.T) {
	const peers = `{topologyKey: kubernetes.io/hostname,
  labelSelector: {matchLabels: {app.kubernetes.io/managed-by: millrace, millrace/job: job, millrace/launch: "1"}}}`
	for strategy, want := range map[placement.Strategy]string{
		placement.Pack:         "",
		placement.Spread:       "podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: " + peers + "}]}",
		placement.StrictPack:   "podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + peers + "]}",
		placement.StrictSpread: "podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + peers + "]}",
	} {
		l := launch(t, group...)
		l.Strategy = strategy
		wantYAML(t, podFor(t, kube.Options{}, l).Spec.Affinity, want)
	}
}

func TestBadLaunchesCreateNothing(t *testing.T) {
	for want, spoil := range map[string]func(*cluster.Launch){
		"storage that the nodes share": func(l *cluster.Launch) { l.Temporary = true },
		"none of the pods' writable":   func(l *cluster.Launch) { l.Job.Dir = os.TempDir() + "-elsewhere" },
		"a Job at most 100000":         func(l *cluster.Launch) { l.Roles[1].Count = 100_001 },
		"no class for the priority 5":  func(l *cluster.Launch) { l.Priority = 5 },
		"no such file":                 func(l *cluster.Launch) { l.Command[0] += "-missing" },
	} {
		b, s := newBackend(t, kube.Options{})
		l := launch(t, head, workers(1))
		spoil(&l)
		wantError(t, b.Start(t.Context(), l), want)
		if _, err := os.Stat(filepath.Join(l.Job.Dir, "kube")); len(s.jobs()) > 0 || err == nil {
			t.Errorf("%s: there are %d Jobs, and the backend's folder gives %v", want, len(s.jobs()), err)
		}
	}
}

func TestRemoveNeedsNoJobDirectory(t *testing.T) {
	b, s := newBackend(t, kube.Options{})
	l, other := launch(t, group...), launch(t, workers(1))
	other.Job.ID = "job-1"
	must(t, errors.Join(b.Start(t.Context(), l), b.Start(t.Context(), other), os.RemoveAll(l.Job.Dir), b.Remove(t.Context(), l.Job)))
	if left := s.jobs(); len(left) != 1 || left[0].Name != "job-1-1-worker" {
		t.Errorf("got %v, want only the other job's", left)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, opts := range map[string]kube.Options{
		"set both or neither":  {Claim: "scratch"},
		"not an absolute path": {Claim: "scratch", Mount: "scratch"},
		"StartTimeout is -":    {StartTimeout: -1},
		"found no kubeconfig":  {},
	} {
		_, err := kube.New("image", opts)
		wantError(t, err, want)
	}
	_, err := kube.New("", kube.Options{})
	wantError(t, err, "there is no image")
}

func TestNodesAreThoseThatPodsMayUse(t *testing.T) {
	b, s := newBackend(t, kube.Options{
		GPUResource: "amd.com/gpu",
		Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
		Nodes:       []placement.Node{{Name: "head"}},
	})
	for name, spec := range map[string]string{
		"head": "", "cordoned": "unschedulable: true", "foreign": "",
		"spot": "taints: [{key: spot, effect: NoSchedule}]", "reserved": "taints: [{key: ours, effect: NoExecute}]",
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: parse[corev1.NodeSpec](t, spec)}
		if name != "foreign" {
			node.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}
		}
		node.Status.Allocatable = corev1.ResourceList{
			"cpu": resource.MustParse("3500m"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110"),
			"amd.com/gpu": resource.MustParse("2"), "example.com/seat": resource.MustParse("1"),
		}
		s.put("nodes", node)
	}
	nodes, err := b.Nodes(t.Context())
	must(t, err)
	got := make(map[string]string)
	for _, n := range nodes {
		got[n.Name] = n.Resources.String()
	}
	wantYAML(t, got, `{head: "8.0 GiB memory, 1 example.com/seat", spot: "3.5 CPU, 8.0 GiB memory, 2 GPU, 1 example.com/seat"}`)

	s.refuse = errForbidden
	if _, err := b.Nodes(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("without the right to list nodes, got %v", err)
	}
}
