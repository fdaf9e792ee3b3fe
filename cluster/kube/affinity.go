package kube

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/placement"
)

// maxTerms bounds an affinity, which multiplies out with each group's labels.
const maxTerms = 1024

// A condition on nodes is a list of terms, of which any one must hold.
type condition []corev1.NodeSelectorTerm

// and returns the condition that both hold. An empty one always holds.
func (c condition) and(other condition) condition {
	if len(c) == 0 || len(other) == 0 {
		return slices.Concat(c, other)
	}
	var both condition
	for _, a := range c {
		for _, b := range other {
			both = append(both, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions),
				MatchFields:      slices.Concat(a.MatchFields, b.MatchFields),
			})
		}
	}
	return both
}

func labelIs(key string, op corev1.NodeSelectorOperator, value string) condition {
	return condition{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: []string{value}}}}}
}

func nameIs(op corev1.NodeSelectorOperator, name string) condition {
	return condition{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: op, Values: []string{name}}}}}
}

func inGroup(g nodegroup.Group) (c condition) {
	for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
		c = c.and(labelIs(key, corev1.NodeSelectorOpIn, g.Labels[key]))
	}
	if c == nil {
		for _, name := range g.Names {
			c = append(c, nameIs(corev1.NodeSelectorOpIn, name)...)
		}
	}
	return c
}

func notInGroup(g nodegroup.Group) (c condition) {
	for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
		c = append(c, labelIs(key, corev1.NodeSelectorOpNotIn, g.Labels[key])...)
	}
	if c == nil {
		for _, name := range g.Names {
			c = c.and(nameIs(corev1.NodeSelectorOpNotIn, name))
		}
	}
	return c
}

// restrict keeps a pod to the nodes that meet a rule, on top of what its
// template asks for. It goes by labels, so it holds for nodes that an
// autoscaler has yet to add.
func restrict(pod *corev1.PodSpec, rule nodegroup.Rule) error {
	var c condition
	for _, g := range rule.AnyOf {
		c = append(c, inGroup(g)...)
	}
	for _, g := range rule.NoneOf {
		if c = c.and(notInGroup(g)); len(c) > maxTerms {
			return fmt.Errorf("the node groups make an affinity of over %d terms: give each group one label", maxTerms)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rule.Selector)) {
		if key == placement.LabelNode {
			c = c.and(nameIs(corev1.NodeSelectorOpIn, rule.Selector[key]))
		} else {
			c = c.and(labelIs(key, corev1.NodeSelectorOpIn, rule.Selector[key]))
		}
	}
	if c != nil {
		required := orNew(&orNew(&orNew(&pod.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
		required.NodeSelectorTerms = c.and(required.NodeSelectorTerms)
	}
	return nil
}

// orNew returns what a field points to, making it first if it is nil.
func orNew[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}
