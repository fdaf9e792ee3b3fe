package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/internal/nodegroup"
	"github.com/millrace/millrace/cluster/placement"
)

// A component is the roles whose tasks Slurm allocates alike. A group with more than one is a heterogeneous job.
type component struct {
	roles    []placement.Role
	need     placement.Resources // of each task or, if pooled, of all together
	pooled   bool                // the tasks share one allocation on one node
	strategy placement.Strategy
	excluded map[string]bool // nodes
}

func (c component) tasks() (n int) {
	for _, role := range c.roles {
		n += role.Count
	}
	return n
}

// whole rounds a need up to what Slurm hands out.
func whole(need placement.Resources) placement.Resources {
	w := placement.Resources{
		CPU: max(1, math.Ceil(need.CPU)), GPU: math.Ceil(need.GPU),
		Memory: ceilDiv(need.Memory, mebibyte) * mebibyte, Disk: ceilDiv(need.Disk, mebibyte) * mebibyte,
	}
	for name, amount := range need.Custom {
		setCustom(&w, name, math.Ceil(amount))
	}
	return w
}

func setCustom(r *placement.Resources, name string, amount float64) {
	if amount == 0 {
		return
	}
	if r.Custom == nil {
		r.Custom = make(map[string]float64)
	}
	r.Custom[name] = amount
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// layOut translates a launch's request, or says why it can never fit: sbatch accepts many such requests, and leaves
// them pending for ever.
func (s *site) layOut(l cluster.Launch, groups []nodegroup.Group) ([]component, error) {
	components, err := s.gather(l, groups)
	if err == nil {
		err = s.check(l, groups)
	}
	if err != nil || !l.Together {
		return components, err
	}
	if l.Strategy != placement.StrictPack {
		if apart := s.apart(components); apart != nil {
			return apart, nil
		}
		if padded := s.apart([]component{s.merge(components, false)}); padded != nil {
			return padded, nil
		}
	}
	if l.Strategy != placement.StrictSpread {
		if pooled := s.apart([]component{s.merge(components, true)}); pooled != nil {
			return pooled, nil
		}
	}
	return nil, errors.New("the group does not fit as one allocation: that takes separate nodes for roles with " +
		"different needs, or room for every member at the largest need, or one node for all")
}

// gather puts roles with the same need and the same nodes into one component.
func (s *site) gather(l cluster.Launch, groups []nodegroup.Group) ([]component, error) {
	var all []component
	for _, role := range l.Roles {
		excluded, err := s.exclusions(role, groups)
		if err != nil {
			return nil, err
		}
		c := component{need: whole(role.Resources), strategy: l.Strategy, excluded: excluded}
		if c.need.Custom != nil { // --gres counts by the node
			c.strategy = placement.StrictSpread
		}
		i := slices.IndexFunc(all, func(o component) bool {
			return reflect.DeepEqual(o.need, c.need) && maps.Equal(o.excluded, excluded)
		})
		if i < 0 {
			i, all = len(all), append(all, c)
		}
		all[i].roles = append(all[i].roles, role)
	}
	return all, nil
}

func (s *site) exclusions(role placement.Role, groups []nodegroup.Group) (map[string]bool, error) {
	rule, err := nodegroup.For(role, groups)
	if err != nil {
		return nil, err
	}
	// A misspelt name must not put work on the very node that it was to spare.
	for _, g := range rule.NoneOf {
		if g.Spared() && !slices.ContainsFunc(s.everyNode, g.Has) {
			return nil, fmt.Errorf("node group %q has no CPUs, but matches no node that sinfo lists: "+
				"give it a node's name, or labels that are the nodes' features, or leave it out", g.Name)
		}
	}
	excluded := make(map[string]bool)
	for _, n := range s.nodes {
		if !rule.Allows(n) {
			excluded[n.Name] = true
		}
	}
	return excluded, nil
}

// check explains, in the user's own terms, a request that no layout could fit.
func (s *site) check(l cluster.Launch, groups []nodegroup.Group) error {
	request := placement.Request{Strategy: l.Strategy, Roles: slices.Clone(l.Roles)}
	for i := range request.Roles {
		role := &request.Roles[i]
		role.Resources.CPU, role.Resources.GPU = math.Ceil(role.Resources.CPU), math.Ceil(role.Resources.GPU)
		if !l.Together {
			role.Count = 1
		}
	}
	pool, err := placement.NewPool(overlay(s.nodes, groups))
	if err != nil {
		return err
	}
	return pool.Check(request)
}

// apart returns the components if each fits on nodes of its own, and otherwise nil. Slurm's backfill scheduler, which
// alone starts heterogeneous jobs, looks for no other way to fit them.
func (s *site) apart(components []component) []component {
	for first := range components {
		owners, fits := make(map[string]int), true
		for i := 0; i < len(components) && fits; i++ {
			next := (first + i) % len(components)
			fits = s.place(components[next], next, owners)
		}
		if !fits {
			continue
		}
		if len(components) > 1 && !slices.ContainsFunc(components, mayShare) {
			return s.divide(components, owners)
		}
		return components
	}
	return nil
}

func mayShare(c component) bool { return c.strategy != placement.StrictSpread }

// place gives a component the nodes that it needs from those without an owner.
func (s *site) place(c component, owner int, owners map[string]int) bool {
	pool, err := placement.NewPool(slices.DeleteFunc(slices.Clone(s.nodes), func(n placement.Node) bool {
		_, taken := owners[n.Name]
		return taken || c.excluded[n.Name]
	}))
	if err != nil {
		return false
	}
	request := placement.One(c.need)
	if !c.pooled {
		request.Roles[0].Count = c.tasks()
	}
	if !mayShare(c) {
		request.Strategy = placement.StrictSpread
	}
	assignments, err := pool.Place(request)
	for _, a := range assignments {
		owners[a.Node.Name] = owner
	}
	return err == nil
}

// divide deals out the nodes that have no owner yet, and keeps each component to its own: Slurm itself may well put
// two components on one node.
func (s *site) divide(components []component, owners map[string]int) []component {
	components = slices.Clone(components)
	for i := range components {
		components[i].excluded = maps.Clone(components[i].excluded)
	}
	for turn, n := range s.nodes {
		for i := range components {
			next := (turn + i) % len(components)
			c := components[next]
			if _, taken := owners[n.Name]; !taken && !c.excluded[n.Name] && n.Resources.GPU >= c.need.GPU {
				owners[n.Name] = next
			}
			if owner, taken := owners[n.Name]; !taken || owner != next {
				c.excluded[n.Name] = true
			}
		}
	}
	return components
}

// merge makes one component of several. Either it pools their needs on one node, or each of its tasks is as large as
// the largest.
func (s *site) merge(components []component, pooled bool) component {
	m := component{pooled: pooled, excluded: make(map[string]bool)}
	statesMemory := slices.ContainsFunc(components, func(c component) bool { return c.need.Memory > 0 })
	for _, c := range components {
		m.roles, m.strategy = append(m.roles, c.roles...), max(m.strategy, c.strategy)
		maps.Copy(m.excluded, c.excluded)
		add := func(total, each float64) float64 {
			if pooled {
				return total + each*float64(c.tasks())
			}
			return max(total, each)
		}
		m.need.CPU, m.need.GPU = add(m.need.CPU, c.need.CPU), add(m.need.GPU, c.need.GPU)
		m.need.Disk = int64(add(float64(m.need.Disk), float64(c.need.Disk)))
		if statesMemory {
			memory := cmp.Or(c.need.Memory, s.memoryPerCPU*int64(c.need.CPU))
			m.need.Memory = int64(add(float64(m.need.Memory), float64(memory)))
		}
		for name, amount := range c.need.Custom {
			setCustom(&m.need, name, add(m.need.Custom[name], amount))
		}
	}
	return m
}
