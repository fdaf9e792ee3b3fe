// Package nodegroup says which of an engine's nodes a role may use, given the
// node groups that the user has declared.
//
// An engine knows that a head node has eight CPUs; only the user knows that
// none of them is for work.
package nodegroup

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/cluster/placement"
)

// A Group stands for the real nodes that have all its labels or, if it has no
// labels, one of its names.
type Group struct {
	Name   string
	Labels map[string]string
	Names  []string

	sample placement.Node
}

// Has reports whether a real node is in the group.
func (g Group) Has(n placement.Node) bool {
	if len(g.Labels) > 0 {
		return n.Matches(g.Labels)
	}
	return slices.Contains(g.Names, n.Name)
}

// Spared reports whether the group declares no CPUs, which is how a user keeps work off its nodes.
func (g Group) Spared() bool { return g.sample.Resources.CPU == 0 }

// Of gathers declared nodes into their groups. A node without a group is one
// by itself.
func Of(declared []placement.Node) []Group {
	var groups []Group
	index := make(map[string]int)
	for _, n := range declared {
		if n.Group == "" {
			n.Group = n.Name
		}
		i, ok := index[n.Group]
		if !ok {
			i, index[n.Group] = len(groups), len(groups)
			groups = append(groups, Group{Name: n.Group, Labels: n.Labels, sample: n})
		}
		groups[i].Names = append(groups[i].Names, n.Name)
	}
	return groups
}

// lacks reports whether the group has none at all of something that is needed.
func (g Group) lacks(need placement.Resources) bool {
	have := g.sample.Resources
	for name, amount := range need.Custom {
		if amount > 0 && have.Custom[name] == 0 {
			return true
		}
	}
	return need.CPU > 0 && have.CPU == 0 || need.GPU > 0 && have.GPU == 0
}

// A Rule is what a real node must be for a role to use it.
type Rule struct {
	Selector map[string]string // labels that it must have itself
	AnyOf    []Group           // if there are any, it must be in one of them
	NoneOf   []Group
}

// For returns the rule for a role. Where groups are declared, the selector's
// "group" and "spot" refer to them.
func For(role placement.Role, groups []Group) (Rule, error) {
	rule := Rule{Selector: maps.Clone(role.Selector)}
	declared := make(map[string]string)
	for _, key := range []string{placement.LabelGroup, placement.LabelSpot} {
		if value, ok := role.Selector[key]; ok && len(groups) > 0 {
			declared[key] = value
			delete(rule.Selector, key)
		}
	}
	need := role.Resources.Effective()
	for _, g := range groups {
		if g.lacks(need) {
			rule.NoneOf = append(rule.NoneOf, g)
		} else if len(declared) > 0 && g.sample.Matches(declared) {
			rule.AnyOf = append(rule.AnyOf, g)
		}
	}
	if len(declared) > 0 && len(rule.AnyOf) == 0 {
		return Rule{}, fmt.Errorf("no node group matches %v and has %v", declared, need)
	}
	return rule, nil
}

// Allows reports whether a real node meets the rule.
func (r Rule) Allows(n placement.Node) bool {
	in := func(g Group) bool { return g.Has(n) }
	return n.Matches(r.Selector) && (len(r.AnyOf) == 0 || slices.ContainsFunc(r.AnyOf, in)) && !slices.ContainsFunc(r.NoneOf, in)
}

// Overlay returns a real node as its declared group has it: with the group's
// name and market, and without the CPUs or GPUs that the group has none of.
func Overlay(n placement.Node, groups []Group) placement.Node {
	for _, g := range groups {
		if !g.Has(n) {
			continue
		}
		n.Group, n.Spot = g.Name, g.sample.Spot
		if g.sample.Resources.CPU == 0 {
			n.Resources.CPU = 0
		}
		if g.sample.Resources.GPU == 0 {
			n.Resources.GPU = 0
		}
	}
	return n
}
