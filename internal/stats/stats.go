// Package stats computes percentiles, exactly from a slice or closely from a
// stream in fixed memory.
package stats

import (
	"cmp"
	"math"
	"math/bits"
	"time"
)

// Percentile returns the least of the sorted values that at least p percent of
// them do not exceed (the nearest rank), or the zero value if there are none.
func Percentile[T cmp.Ordered](sorted []T, p float64) T {
	if len(sorted) == 0 {
		var zero T
		return zero
	}
	return sorted[rank(int64(len(sorted)), p)-1]
}

// rank returns the position, from 1, of the p-th percentile among n > 0 values.
func rank(n int64, p float64) int64 {
	return min(max(int64(math.Ceil(p*float64(n)/100)), 1), n)
}

// precision is the number of bits that a Histogram keeps below a value's top bit.
const precision = 4

// A Histogram gives percentiles of any number of durations, at most 1/16 too
// high. The zero value is empty.
type Histogram struct {
	counts [(64 - precision) << precision]int64
	total  int64
	max    time.Duration
}

// Add counts d. A negative duration counts as zero.
func (h *Histogram) Add(d time.Duration) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-precision-1, 0)
	h.counts[shift<<precision+int(d>>shift)]++
	h.total++
	h.max = max(h.max, d)
}

// Percentile is like the function [Percentile]. The 100th is exact.
func (h *Histogram) Percentile(p float64) time.Duration {
	left := rank(h.total, p)
	for bucket, count := range &h.counts {
		if left -= count; left <= 0 {
			shift := max(bucket>>precision-1, 0)
			top := uint64(bucket-shift<<precision+1)<<shift - 1
			return min(time.Duration(top), h.max)
		}
	}
	return h.max
}
