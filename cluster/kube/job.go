package kube

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/offsite"
	"github.com/millrace/millrace/cluster/placement"
)

const (
	// keepSeconds is how long a finished Job waits for a driver to come back.
	keepSeconds = 7 * 24 * 60 * 60
	// maxProcesses is Kubernetes' limit on an Indexed Job's parallelism.
	maxProcesses = 100_000
)

// job translates one role of a launch, but for its command.
func (b *Backend) job(l cluster.Launch, role placement.Role) (*batchv1.Job, error) {
	if role.Count > maxProcesses {
		return nil, fmt.Errorf("role %q has %d members, and a Job at most %d", role.Name, role.Count, maxProcesses)
	}
	labels := map[string]string{labelManager: manager, labelJob: l.Job.ID, labelLaunch: strconv.Itoa(l.Number)}
	pod, err := b.pod(role)
	if err != nil {
		return nil, err
	}
	if class, ok := b.classes[l.Priority]; ok {
		pod.Spec.PriorityClassName = class
	} else if l.Priority != 0 {
		return nil, fmt.Errorf("Options.PriorityClasses names no class for the priority %d", l.Priority)
	}
	arrange(&pod.Spec, l, maps.Clone(labels))
	labels[labelRole] = role.Name
	maps.Copy(pod.Labels, labels)

	worker := &pod.Spec.Containers[0]
	if !slices.ContainsFunc(worker.VolumeMounts, func(m corev1.VolumeMount) bool { return holds(m, l.Job.Dir) }) {
		return nil, fmt.Errorf("the job directory %s is on none of the pods' writable volumes: see Options.Claim", l.Job.Dir)
	}
	worker.Args, worker.Env = nil, environment(l, role, worker.Env)
	b.reserve(&worker.Resources, role.Resources.Effective())

	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: jobName(process(l.Job, labels)), Labels: labels},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(role.Count)), Parallelism: new(int32(role.Count)),
			// The controller replaces a pod that was disrupted, and no other.
			BackoffLimitPerIndex: new(int32(0)),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
			}}},
			TTLSecondsAfterFinished: new(int32(keepSeconds)),
			Template:                *pod,
		},
	}
	job.Annotations = map[string]string{markIndexes: "0"}
	if l.Together {
		job.Annotations = map[string]string{markGroup: "true"}
	}
	return job, nil
}

func holds(mount corev1.VolumeMount, dir string) bool {
	relative, err := filepath.Rel(mount.MountPath, dir)
	return err == nil && filepath.IsLocal(relative) && !mount.ReadOnly
}

// literal keeps kubelet from expanding "$(NAME)".
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func literals(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, literal(word))
	}
	return escaped
}

func environment(l cluster.Launch, role placement.Role, template []corev1.EnvVar) []corev1.EnvVar {
	var env []corev1.EnvVar
	for _, variable := range offsite.Env(l, role) {
		name, value, _ := strings.Cut(variable, "=")
		env = append(env, corev1.EnvVar{Name: name, Value: literal(value)})
	}
	for _, field := range [][2]string{
		{cluster.EnvIndex, "metadata.annotations['" + labelIndex + "']"},
		{cluster.EnvNode, "spec.nodeName"},
		{cluster.EnvHost, "status.podIP"},
	} {
		env = append(env, corev1.EnvVar{Name: field[0], ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field[1]}}})
	}
	// Of two with one name the later counts, so the template overrides Go's limits. It yields to the launch.
	return append(env, slices.DeleteFunc(template, func(v corev1.EnvVar) bool {
		return slices.ContainsFunc(l.Env, func(variable string) bool { return strings.HasPrefix(variable, v.Name+"=") })
	})...)
}

// reserve sets requests to what a process needs, and limits to the same unless
// the template allows more. The limit on CPU is rounded up to whole cores, for a
// Go program that is throttled within one stalls in its collector.
func (b *Backend) reserve(r *corev1.ResourceRequirements, need placement.Resources) {
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	maps.Copy(requests, r.Requests)
	maps.Copy(limits, r.Limits)
	set := func(name corev1.ResourceName, request, limit *resource.Quantity) {
		if request.IsZero() {
			return
		}
		requests[name] = *request
		// An extended resource's limit has to equal its request.
		if allowed := limits[name]; allowed.Cmp(*request) < 0 || strings.Contains(string(name), "/") {
			limits[name] = *limit
		}
	}
	whole := func(amount float64) *resource.Quantity {
		return resource.NewQuantity(int64(math.Ceil(amount)), resource.DecimalSI)
	}
	memory, disk := resource.NewQuantity(need.Memory, resource.BinarySI), resource.NewQuantity(need.Disk, resource.BinarySI)
	set(corev1.ResourceCPU, resource.NewMilliQuantity(int64(math.Ceil(need.CPU*1000-1e-6)), resource.DecimalSI), whole(need.CPU))
	set(corev1.ResourceMemory, memory, memory)
	set(corev1.ResourceEphemeralStorage, disk, disk)
	set(b.gpu, whole(need.GPU), whole(need.GPU))
	for name, amount := range need.Custom {
		set(corev1.ResourceName(name), whole(amount), whole(amount))
	}
	r.Requests, r.Limits = requests, limits
}

// arrange translates a launch's strategy. Packing is the scheduler's own choice.
func arrange(pod *corev1.PodSpec, l cluster.Launch, launch map[string]string) {
	peers := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: launch}, TopologyKey: corev1.LabelHostname}
	switch {
	case l.Strategy == placement.StrictPack && l.Together:
		terms := &orNew(&orNew(&pod.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, peers)
	case l.Strategy == placement.StrictSpread && l.Together:
		terms := &orNew(&orNew(&pod.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, peers)
	case l.Strategy == placement.Spread || l.Strategy == placement.StrictSpread:
		terms := &orNew(&orNew(&pod.Affinity).PodAntiAffinity).PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: peers})
	}
}
