package placement

import (
	"encoding/binary"
	"math"
)

// The dimensions that the index tracks.
const (
	dimCPU = iota
	dimMemory
	dimDisk
	dimShare   // the largest free part of any one GPU
	dimDevices // GPUs that are wholly free
	dims
)

// A vector is an amount in each dimension.
type vector [dims]int64

func (v *vector) covers(need *vector) bool {
	return v[dimCPU] >= need[dimCPU] && v[dimMemory] >= need[dimMemory] && v[dimDisk] >= need[dimDisk] &&
		v[dimShare] >= need[dimShare] && v[dimDevices] >= need[dimDevices]
}

// A customNeed is an amount of one custom resource, in units.
type customNeed struct {
	name   string
	amount int64
}

// A demand is a role, ready for searching.
type demand struct {
	name     string
	count    int
	first    int // index of its first member in the request
	need     vector
	custom   []customNeed
	selector map[string]string
	eligible *mask // nodes that match the selector and have the custom resources; nil for all
}

func (d *demand) wantsGPU() bool { return d.need[dimShare] > 0 || d.need[dimDevices] > 0 }

// A shape is a request, ready for searching.
type shape struct {
	demands  []demand
	members  int
	strategy Strategy
	// tight says that first fit fails even on idle nodes, so that a longer
	// search is worth its cost.
	tight bool
}

func (p *Pool) compile(r Request) *shape {
	s := &shape{demands: make([]demand, len(r.Roles)), strategy: r.Strategy}
	for i, role := range r.Roles {
		need := role.Resources.Effective()
		d := &s.demands[i]
		*d = demand{name: role.Name, count: role.Count, first: s.members}
		d.need = vector{dimCPU: toUnits(need.CPU), dimMemory: need.Memory, dimDisk: need.Disk}
		if need.GPU < 1 {
			d.need[dimShare] = toUnits(need.GPU)
		} else {
			d.need[dimDevices] = int64(need.GPU)
		}
		for _, name := range sortedKeys(need.Custom) {
			if amount := toUnits(need.Custom[name]); amount > 0 {
				d.custom = append(d.custom, customNeed{name, amount})
			}
		}
		if d.eligible = p.maskFor(role.Selector, d.custom); d.eligible != nil {
			d.selector = d.eligible.selector
		}
		s.members += role.Count
	}
	return s
}

// appendKey appends bytes that are equal for two requests only if the two are
// placed alike.
func appendKey(key []byte, r Request) []byte {
	key = append(key, byte(r.Strategy))
	for _, role := range r.Roles {
		need := role.Resources
		key = binary.AppendUvarint(key, uint64(role.Count))
		key = binary.AppendUvarint(key, math.Float64bits(need.CPU))
		key = binary.AppendUvarint(key, uint64(need.Memory))
		key = binary.AppendUvarint(key, uint64(need.Disk))
		key = binary.AppendUvarint(key, math.Float64bits(need.GPU))
		key = binary.AppendUvarint(key, uint64(len(need.Custom)))
		for _, name := range sortedKeys(need.Custom) {
			key = binary.AppendUvarint(appendString(key, name), math.Float64bits(need.Custom[name]))
		}
		key = appendSelector(key, role.Selector)
	}
	return key
}

func appendSelector(key []byte, selector map[string]string) []byte {
	key = binary.AppendUvarint(key, uint64(len(selector)))
	for _, label := range sortedKeys(selector) {
		key = appendString(appendString(key, label), selector[label])
	}
	return key
}

func appendString(key []byte, s string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(s))), s...)
}

// times returns n times amount, or the largest int64 if that overflows.
func times(n int, amount int64) int64 {
	if amount != 0 && int64(n) > math.MaxInt64/amount {
		return math.MaxInt64
	}
	return int64(n) * amount
}

// plus returns a+b, or the largest int64 if that overflows.
func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
