package placement

import (
	"maps"
	"slices"
)

// A mask is the nodes that some demands may use, with an index of those alone:
// in the index of all nodes, room on the others would mislead every search.
type mask struct {
	selector map[string]string
	nodes    []int // ascending
	bits     []uint64
	views    map[*ledger]*view
}

// A view is a mask's index over one ledger. It catches up when it is searched,
// so that a change to a node costs nothing for the masks that are not in use.
type view struct {
	index
	seen int // how many of the ledger's changes it holds
}

func (m *mask) has(node int) bool { return m == nil || m.bits[node/64]>>(node%64)&1 != 0 }

func (m *mask) indexOver(l *ledger) *index {
	v := m.views[l]
	if v == nil {
		v = &view{index: newIndex(len(m.nodes)), seen: -1}
		m.views[l] = v
	}
	if changed, ok := l.changed.since(v.seen); !ok || len(changed) > len(m.nodes) {
		for i, node := range m.nodes {
			v.set(i, l.stocks[node].offer())
		}
	} else {
		for _, node := range changed {
			if m.has(node) {
				i, _ := slices.BinarySearch(m.nodes, node)
				v.set(i, l.stocks[node].offer())
			}
		}
	}
	v.seen = l.changed.len()
	return &v.index
}

// maxMasked bounds a pool's cache of masks, in multiples of its nodes.
const maxMasked = 64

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

	m := &mask{selector: maps.Clone(selector), bits: make([]uint64, len(p.nodes)/64+1), views: make(map[*ledger]*view)}
	for i := range p.nodes {
		in := p.nodes[i].Matches(selector)
		for _, c := range custom {
			in = in && p.nodes[i].Resources.Custom[c.name] > 0
		}
		if in {
			m.nodes = append(m.nodes, i)
			m.bits[i/64] |= 1 << (i % 64)
		}
	}
	if p.masked > maxMasked*len(p.nodes) {
		clear(p.masks)
		p.masked = 0
	}
	p.masks[string(p.key)] = m
	p.masked += len(m.nodes) + len(m.bits)/64 + 1
	return m
}
