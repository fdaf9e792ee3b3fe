package placement

import "math/bits"

// An index finds the first node with room for a need without visiting the
// others. It is a binary tree in an array: leaves are nodes, and every inner
// entry holds the largest free amounts below it.
type index struct {
	leaves int // a power of two
	free   []bounds
}

// Bounds are a vector, and combinations of its amounts that a node cannot have
// less of than a need that fits it. The largest amounts below an entry often
// belong to different nodes, one with CPUs left and one with memory; the
// combinations are small for both, and keep the search out.
type bounds [dims + 3]int64

func boundsOf(v *vector) (b bounds) {
	copy(b[:], v[:])
	const gibPerCPU = (1 << 30) / unit
	b[dims] = min(v[dimCPU], v[dimMemory]/(3*gibPerCPU/2))
	b[dims+1] = min(v[dimCPU], v[dimMemory]/(4*gibPerCPU))
	if v[dimShare] > 0 || v[dimDevices] > 0 {
		b[dims+2] = b[dims]
	}
	return b
}

func (b *bounds) cover(need *bounds) bool {
	var short int64
	for i := range b {
		short |= b[i] - need[i]
	}
	return short >= 0
}

// closed is what a node that takes nothing has free. Every need has CPU >= 0.
var closed = vector{dimCPU: -1}

func newIndex(nodes int) index {
	leaves := 1 << bits.Len(uint(max(nodes, 1)-1))
	x := index{leaves: leaves, free: make([]bounds, 2*leaves)}
	for i := range x.free {
		x.free[i] = boundsOf(&closed)
	}
	return x
}

func (x *index) set(node int, free vector) {
	i := x.leaves + node
	x.free[i] = boundsOf(&free)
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

// next returns the first node at or after from whose free amounts cover need,
// or -1.
func (x *index) next(from int, need *vector) int {
	if from >= x.leaves {
		return -1
	}
	want := boundsOf(need)
	i := x.leaves + from
	i >>= bits.TrailingZeros(uint(i)) // the largest subtree that starts here
	for {
		if x.free[i].cover(&want) {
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
