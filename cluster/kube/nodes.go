package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/placement"
)

// Nodes returns the nodes that pods may use now, with their labels and what they
// have to allocate. Extended resources other than GPUs become custom resources. A
// node whose group in Options.Nodes has no CPUs, or no GPUs, has none here.
//
// Without the right to list nodes, the error is errors.ErrUnsupported.
func (b *Backend) Nodes(ctx context.Context) ([]placement.Node, error) {
	pod := b.template.Spec
	list, err := b.api.nodes.list(ctx, metav1.ListOptions{LabelSelector: labels.Set(pod.NodeSelector).String()})
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("kube: %w: %w", errors.ErrUnsupported, err)
	} else if err != nil {
		return nil, fmt.Errorf("kube: %w", err)
	}
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
	}
	var nodes []placement.Node
	for _, n := range list.(*corev1.NodeList).Items {
		if n.Spec.Unschedulable || slices.ContainsFunc(n.Spec.Taints, repels) {
			continue
		}
		have := n.Status.Allocatable
		resources := placement.Resources{
			CPU: float64(have.Cpu().MilliValue()) / 1000, Memory: have.Memory().Value(), Disk: have.StorageEphemeral().Value(),
			Custom: make(map[string]float64),
		}
		for name, amount := range have {
			if name == b.gpu {
				resources.GPU = float64(amount.Value())
			} else if strings.Contains(string(name), "/") {
				resources.Custom[string(name)] = float64(amount.Value())
			}
		}
		node := placement.Node{Name: n.Name, Labels: n.Labels, Resources: resources, MemoryThreshold: 1}
		nodes = append(nodes, nodegroup.Overlay(node, b.groups))
	}
	return nodes, nil
}
