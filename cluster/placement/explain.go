package placement

import (
	"fmt"
	"strings"
)

// An UnfitError says why a request would not fit even on idle nodes.
type UnfitError struct {
	// Role is the name of the role that does not fit. It is empty if the role
	// has none, or if the roles fit apart but not together.
	Role string
	// Resource is what falls short: "CPU", "memory", "disk", "GPU", a custom
	// resource's name, "labels" if no node matches the selector, or "nodes" if
	// there are too few.
	Resource string
	// Node is the node that comes closest, if there is one.
	Node string

	reason string
}

// Error names the role, the resource and the best node.
func (e *UnfitError) Error() string {
	return "placement: " + rolePrefix(e.Role) + "can never fit: " + e.reason
}

// A shortfall compares a node with a need in the resource that runs out first.
type shortfall struct {
	resource   string
	have, need int64
	times      float64 // have over need
}

func (s shortfall) format(amount int64) string {
	if s.resource == "memory" || s.resource == "disk" {
		return formatBytes(amount)
	}
	return formatAmount(float64(amount) / unit)
}

// scarcest returns the resource of which a node has the least for the members
// of all the demands.
func scarcest(s *stock, demands ...demand) shortfall {
	var sums []shortfall
	add := func(resource string, have, need int64) {
		for i := range sums {
			if sums[i].resource == resource {
				sums[i].need = plus(sums[i].need, need)
				return
			}
		}
		sums = append(sums, shortfall{resource: resource, have: have, need: need})
	}
	for _, d := range demands {
		add("GPU", s.free[dimDevices]*unit, times(d.count, d.need[dimShare]+d.need[dimDevices]*unit))
		for _, c := range d.custom {
			add(c.name, s.custom[c.name], times(d.count, c.amount))
		}
		add("CPU", s.free[dimCPU], times(d.count, d.need[dimCPU]))
		add("memory", s.free[dimMemory], times(d.count, d.need[dimMemory]))
		add("disk", s.free[dimDisk], times(d.count, d.need[dimDisk]))
	}
	var least shortfall
	for _, sum := range sums {
		if sum.need > 0 {
			if sum.times = float64(sum.have) / float64(sum.need); least.need == 0 || sum.times < least.times {
				least = sum
			}
		}
	}
	return least
}

// bestNode returns the node that matches every selector and comes closest to
// holding all the demands' members, or -1.
func (p *Pool) bestNode(demands ...demand) (best int, short shortfall) {
	best = -1
	for i := range p.nodes {
		matches := true
		for _, d := range demands {
			matches = matches && p.nodes[i].Matches(d.selector)
		}
		if !matches {
			continue
		}
		if s := scarcest(&p.empty.stocks[i], demands...); best < 0 || s.times > short.times {
			best, short = i, s
		}
	}
	return best, short
}

// explain says why a request found no seats in the empty ledger.
func (p *Pool) explain(sh *shape) *UnfitError {
	if len(p.nodes) == 0 {
		return &UnfitError{Resource: "nodes", reason: "there are no nodes"}
	}
	for _, d := range sh.demands {
		if err := p.explainRole(d, sh.strategy); err != nil {
			return err
		}
	}

	best, short := p.bestNode(sh.demands...)
	switch {
	case sh.strategy == StrictSpread:
		return &UnfitError{Resource: "nodes", reason: fmt.Sprintf(
			"its %d members need a node each, and too few nodes suit them", sh.members)}
	case sh.strategy == StrictPack && best < 0:
		return &UnfitError{Resource: "labels", reason: "its members must share a node, and none matches all their selectors"}
	case sh.strategy == StrictPack:
		return p.tooSmall("", "on one node, its members need", best, short)
	}
	total := stock{custom: make(map[string]int64)}
	for _, s := range p.empty.stocks {
		for dim := range total.free {
			total.free[dim] = plus(total.free[dim], s.free[dim])
		}
		for name, amount := range s.custom {
			total.custom[name] = plus(total.custom[name], amount)
		}
	}
	short = scarcest(&total, sh.demands...)
	err := &UnfitError{Resource: short.resource, reason: fmt.Sprintf(
		"its roles fit apart, but no way was found to fit them together; the scarcest resource is %s: they need %s of the %s on all nodes",
		short.resource, short.format(short.need), short.format(short.have))}
	if best >= 0 {
		err.Node = p.nodes[best].Name
	}
	return err
}

// explainRole returns why a role would not fit even without the others, or nil.
func (p *Pool) explainRole(d demand, strategy Strategy) *UnfitError {
	one := d
	one.count = 1
	best, short := p.bestNode(one)
	if best < 0 {
		var labels []string
		for _, key := range sortedKeys(d.selector) {
			labels = append(labels, key+"="+d.selector[key])
		}
		return &UnfitError{Role: d.name, Resource: "labels", reason: "no node has the labels " + strings.Join(labels, ", ")}
	}
	if !p.empty.stocks[best].fits(&d) {
		return p.tooSmall(d.name, "it needs", best, short)
	}

	room, nodes := 0, 0
	for i := range p.nodes {
		if n := p.empty.stocks[i].room(&d); n > 0 && d.eligible.has(i) {
			room += n
			nodes++
		}
	}
	err := &UnfitError{Role: d.name, Resource: short.resource, Node: p.nodes[best].Name}
	switch {
	case strategy == StrictSpread && nodes < d.count:
		err.Resource = "nodes"
		err.reason = fmt.Sprintf("its %d members need a node each, and %d suit them", d.count, nodes)
	case room < d.count:
		err.reason = fmt.Sprintf("it has %d members of %s %s each, and the nodes have room for %d; the best node, %s, holds %d",
			d.count, short.format(short.need), short.resource, room, err.Node, p.empty.stocks[best].room(&d))
	default:
		return nil
	}
	return err
}

func (p *Pool) tooSmall(role, subject string, node int, short shortfall) *UnfitError {
	n := &p.nodes[node]
	need, have := short.format(short.need), short.format(short.have)
	if need == have && short.need != short.have {
		need, have = fmt.Sprintf("%d bytes of", short.need), fmt.Sprintf("%d bytes", short.have)
	}
	reason := fmt.Sprintf("%s %s %s, and the best node, %s, has %s", subject, need, short.resource, n.Name, have)
	switch {
	case short.resource == "memory" && n.MemoryLimit() < n.Resources.Memory:
		reason += fmt.Sprintf(" below its threshold (of %s)", formatBytes(n.Resources.Memory))
	case short.times >= 1:
		reason += ", but a share cannot span two devices"
	}
	return &UnfitError{Role: role, Resource: short.resource, Node: n.Name, reason: reason}
}
