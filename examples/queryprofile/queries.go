package main

import (
	"context"
	"math/rand/v2"
	"runtime"
)

// A query spends its time in one function of its own. Those are kept from the
// inliner and the race detector, so that a profile shows them as they are.
type query struct {
	name   string
	rounds int // about a fifth of a second's worth
	run    func(column []uint32) uint64
}

var queries = []query{
	{"scan", 1000, scanRows},
	{"join", 400, joinRows},
	{"sort", 40, sortRows},
}

const rows = 1 << 16

func answer(ctx context.Context, q query) error {
	column, random := make([]uint32, rows), rand.New(rand.NewPCG(1, 2))
	for i := range column {
		column[i] = 1 + random.Uint32N(4*rows)
	}
	for i := 0; i < q.rounds && ctx.Err() == nil; i++ {
		runtime.KeepAlive(q.run(column))
	}
	return context.Cause(ctx)
}

// scanRows sums the values that pass a filter.
//
//go:noinline
//go:norace
func scanRows(column []uint32) (sum uint64) {
	for i, next := range column[1:] {
		if column[i]%(next%10+1) == 0 {
			sum += uint64(column[i])
		}
	}
	return sum
}

// joinRows counts the rows of the second half whose value is in the first, with a hash table.
//
//go:noinline
//go:norace
func joinRows(column []uint32) (matches uint64) {
	var table [rows]uint32
	for i, value := range column {
		slot := uint16(value * 2654435761 >> 16)
		for table[slot] != 0 && table[slot] != value {
			slot++
		}
		if i < rows/2 {
			table[slot] = value
		} else if table[slot] == value {
			matches++
		}
	}
	return matches
}

// sortRows returns the median, by Shell sort.
//
//go:noinline
//go:norace
func sortRows(column []uint32) uint64 {
	sorted := [rows]uint32(column)
	for gap := 29524; gap > 0; gap /= 3 {
		for i := gap; i < rows; i++ {
			for j := i; j >= gap && sorted[j-gap] > sorted[j]; j -= gap {
				sorted[j-gap], sorted[j] = sorted[j], sorted[j-gap]
			}
		}
	}
	return uint64(sorted[rows/2])
}
