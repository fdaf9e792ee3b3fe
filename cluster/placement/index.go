package placement

import (
	"maps"
	"math/bits"
)

// An index finds the first node with room for a need without visiting the
// others. It is a binary tree in an array: leaves are nodes, and every inner
// entry holds the largest free amounts below it.
type index struct {
	leaves int // a power of two
	free   []vector
}

// closed is the leaf of a node that takes nothing. Every need has CPU >= 0.
var closed = vector{dimCPU: -1}

func newIndex(nodes int) index {
	leaves := 1 << bits.Len(uint(max(nodes, 1)-1))
	x := index{leaves: leaves, free: make([]vector, 2*leaves)}
	for i := range x.free {
		x.free[i] = closed
	}
	return x
}

func (x *index) set(node int, free vector) {
	i := x.leaves + node
	x.free[i] = free
	for ; i > 1; i /= 2 {
		left, right, parent := &x.free[i&^1], &x.free[i|1], &x.free[i/2]
		changed := false
		for dim := range parent {
			most := max(left[dim], right[dim])
			changed = changed || most != parent[dim]
			parent[dim] = most
		}
		if !changed {
			return
		}
	}
}

// next returns the first node at or after from that is in the mask and whose
// free amounts cover need, or -1.
func (x *index) next(from int, need *vector, in *mask) int {
	if from >= x.leaves {
		return -1
	}
	i := x.leaves + from
	i >>= bits.TrailingZeros(uint(i)) // the largest subtree that starts here
	for {
		if x.free[i].covers(need) && (in == nil || in.tree[i]) {
			if i >= x.leaves {
				return i - x.leaves
			}
			i *= 2
			continue
		}
		i++
		if i >>= bits.TrailingZeros(uint(i)); i == 1 {
			return -1
		}
	}
}

// A mask is a fixed set of nodes, laid out like an index: an inner entry says
// whether any node below it is in the set.
type mask struct {
	selector map[string]string
	tree     []bool
	nodes    int
}

func (m *mask) has(node int) bool { return m == nil || m.tree[len(m.tree)/2+node] }

// maxMaskBytes bounds the memory of a pool's cache of masks.
const maxMaskBytes = 32 << 20

// maskFor returns the nodes that match a selector and have any of each custom
// resource, or nil if that is no constraint.
func (p *Pool) maskFor(selector map[string]string, custom []customNeed) *mask {
	if len(selector) == 0 && len(custom) == 0 {
		return nil
	}
	p.key = appendSelector(p.key[:0], selector)
	for _, c := range custom {
		p.key = appendString(p.key, c.name)
	}
	if m, ok := p.masks[string(p.key)]; ok {
		return m
	}

	leaves := p.live.index.leaves
	m := &mask{selector: maps.Clone(selector), tree: make([]bool, 2*leaves)}
	for i := range p.nodes {
		in := p.nodes[i].Matches(selector)
		for _, c := range custom {
			in = in && p.nodes[i].Resources.Custom[c.name] > 0
		}
		if in {
			m.nodes++
			for j := leaves + i; j > 0 && !m.tree[j]; j /= 2 {
				m.tree[j] = true
			}
		}
	}
	if len(p.masks)*(len(m.tree)+256) > maxMaskBytes {
		clear(p.masks)
	}
	p.masks[string(p.key)] = m
	return m
}
