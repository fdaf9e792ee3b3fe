package kube_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/cluster/kube"
	"github.com/millrace/millrace/cluster/placement"
)

func TestPreloadWaitsForEveryNode(t *testing.T) {
	pulled := func(p *corev1.Pod) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "worker", ImageID: "sha256:0"}}
	}
	for want, c := range map[string]struct {
		second edit // what becomes of the second node's pod after a minute, if it has one
		after  time.Duration
	}{
		"": {pulled, time.Minute},
		"n2 does not have the image: ErrImagePull: 404": {waits("ErrImagePull", "404"), 3 * time.Minute},
		"n2 does not have the image: ContainerCreating": {waits("ContainerCreating", ""), 15 * time.Minute},
		"1 of 2 nodes have the image":                   {nil, 15 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, s := newBackend(t, kube.Options{})
			go func() {
				time.Sleep(time.Second)
				set := all[*appsv1.DaemonSet](s, "daemonsets")[0]
				set.Status = appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 2}
				s.put("daemonsets", set)
				for i, e := range []edit{pulled, c.second} {
					if e != nil {
						time.Sleep(time.Duration(i) * time.Minute)
						pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: []string{"n1", "n2"}[i], Labels: set.Labels}}
						e(pod)
						pod.Spec.NodeName = pod.Name
						s.put("pods", pod)
					}
				}
			}()
			began := time.Now()
			if err := b.Preload(t.Context(), placement.Role{}); want == "" {
				must(t, err)
			} else {
				wantError(t, err, want)
			}
			if took := time.Since(began).Round(time.Minute); took != c.after || len(s.jobs()) > 0 {
				t.Errorf("%q: took %v, want %v; %d Jobs are left", want, took, c.after, len(s.jobs()))
			}
		})
	}
}

func TestCancelledPreloadLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s := newBackend(t, kube.Options{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, b.Preload(ctx, placement.Role{}), "deadline exceeded")
		if len(s.jobs()) > 0 {
			t.Error("the DaemonSet's owner is left")
		}
	})
}
