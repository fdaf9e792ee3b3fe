package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
	"github.com/millrace/millrace/internal/shareddir"
)

// Preload has every node that a role may use pull the image, so that the time which takes is not counted against a
// job. It returns once all have it, or with a node's reason for not having it, at [Options.StartTimeout] at the
// latest. The zero role stands for work that needs a CPU.
func (b *Backend) Preload(ctx context.Context, role placement.Role) error {
	if err := b.preload(ctx, role); err != nil {
		return fmt.Errorf("kube: preload: %w", err)
	}
	return nil
}

func (b *Backend) preload(ctx context.Context, role placement.Role) (err error) {
	set, err := b.daemonSet(role)
	if err != nil {
		return err
	}
	owner := expiring(set, b.deadline+time.Minute)
	if err := b.api.jobs.create(ctx, owner.Name, owner); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		err = cmp.Or(err, b.api.jobs.delete(ctx, owner.Name))
	}()
	if _, err := b.api.jobs.get(ctx, owner.Name, owner); err != nil {
		return err
	}
	set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: owner.Name, UID: owner.UID}}
	if err := b.api.daemonSets.create(ctx, set.Name, set); err != nil {
		return err
	}
	return b.hub.follow(ctx, b.api, set.Name, func(ctx context.Context, box *mailbox) error {
		p := preloader{Backend: b, box: box, name: set.Name, pulls: make(map[types.UID]*pull), done: make(map[string]bool)}
		return shareddir.Poll(ctx, time.Second, func() (bool, error) { return p.check(ctx) })
	})
}

// A preloader follows the pods of one DaemonSet.
type preloader struct {
	*Backend
	box   *mailbox
	name  string
	wait  wait
	pulls map[types.UID]*pull // those under way
	done  map[string]bool     // by node
}

type pull struct {
	pod  *corev1.Pod
	wait wait
}

// check reports whether every node has the image.
func (p *preloader) check(ctx context.Context) (bool, error) {
	var set appsv1.DaemonSet
	if found, err := p.api.daemonSets.get(ctx, p.name, &set); !found || err != nil {
		return false, cmp.Or(err, errors.New("its DaemonSet was deleted"))
	}
	for uid, c := range p.box.take() {
		switch pod, ok := c.object.(*corev1.Pod); {
		case !ok || c.gone:
			delete(p.pulls, uid)
		case hasImage(workerStatus(pod)):
			delete(p.pulls, uid)
			p.done[pod.Spec.NodeName] = true
		default:
			p.pulls[uid] = cmp.Or(p.pulls[uid], &pull{wait: wait{since: p.wait.since}})
			p.pulls[uid].pod = pod
		}
	}
	wanted, now := int(set.Status.DesiredNumberScheduled), time.Now()
	if set.Status.ObservedGeneration > 0 && len(p.done) >= wanted && len(p.pulls) == 0 {
		return true, nil
	}
	for _, pull := range p.pulls {
		s := podStatus(pull.pod, false)
		if pull.wait.note(s, false, now); pull.wait.overdue(p.deadline, now) {
			if waiting(pull.pod).Message == "" {
				s.Reason = cmp.Or(p.box.warning(pull.pod), s.Reason, "its pod has not started")
			}
			return false, fmt.Errorf("%s does not have the image: %s", cmp.Or(s.Node, "a node"), s.Reason)
		}
	}
	reason := p.box.warning(&set)
	if p.wait.note(cluster.Status{Reason: reason}, false, now); p.wait.overdue(p.deadline, now) {
		return false, fmt.Errorf("%d of %d nodes have the image: %s", len(p.done), wanted, cmp.Or(reason, "the DaemonSet controller has not acted"))
	}
	return false, nil
}

// daemonSet returns one whose pods run nothing. An image need not hold any program that we know of, so the command
// does not exist: the node pulls the image, and then fails to start it.
func (b *Backend) daemonSet(role placement.Role) (*appsv1.DaemonSet, error) {
	pod, err := b.pod(role)
	if err != nil {
		return nil, err
	}
	name := "millrace-preload-" + strings.ToLower(rand.Text()[:10])
	labels := map[string]string{labelManager: manager, labelJob: name}
	worker := pod.Spec.Containers[0]
	pod.Labels = labels
	pod.Spec.InitContainers, pod.Spec.Volumes, pod.Spec.ResourceClaims, pod.Spec.ActiveDeadlineSeconds = nil, nil, nil, nil
	pod.Spec.RestartPolicy, pod.Spec.TerminationGracePeriodSeconds = corev1.RestartPolicyAlways, new(int64(0))
	pod.Spec.Containers = []corev1.Container{{
		Name: workerName, Image: worker.Image, ImagePullPolicy: worker.ImagePullPolicy,
		SecurityContext: worker.SecurityContext, Command: []string{"/" + name},
	}}
	b.reserve(&pod.Spec.Containers[0].Resources, placement.Resources{CPU: 0.001, Memory: 32 << 20}) // for quotas that demand them
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: *pod},
	}, nil
}

// expiring returns a Job with no pods that deletes itself after a time. A DaemonSet cannot expire, but it goes with its
// owner, so that none is left by a driver that was killed.
func expiring(set *appsv1.DaemonSet, after time.Duration) *batchv1.Job {
	pod := set.Spec.Template.DeepCopy()
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: set.Name, Labels: set.Labels},
		Spec: batchv1.JobSpec{
			Parallelism: new(int32(0)), ActiveDeadlineSeconds: new(int64(after.Seconds())), TTLSecondsAfterFinished: new(int32(0)), Template: *pod,
		},
	}
}

func hasImage(c corev1.ContainerStatus) bool {
	if w := c.State.Waiting; w != nil && (w.Reason == "RunContainerError" || w.Reason == "CreateContainerError") {
		return true
	}
	return c.ImageID != "" || c.LastTerminationState.Terminated != nil
}
