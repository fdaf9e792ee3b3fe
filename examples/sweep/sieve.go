package main

import (
	"bytes"
	"context"
	"math"
	"sync"
)

// A span is the numbers from From up to, but not including, To.
type span struct{ From, To int64 }

// spans cuts the numbers below a bound into n spans, whose lengths differ by at most one.
func spans(below int64, n int) []span {
	all := make([]span, n)
	size, longer := below/int64(n), below%int64(n)
	for i := range int64(n) {
		all[i] = span{i*size + min(i, longer), (i+1)*size + min(i+1, longer)}
	}
	return all
}

// window is how many odd numbers are sieved at a time, so that they stay in the cache.
const window = 128 << 10

func countPrimes(ctx context.Context, s span) (primes int64, err error) {
	if s.From <= 2 && 2 < s.To {
		primes++
	}
	factors := oddPrimesTo(int64(math.Sqrt(float64(s.To))) + 1)
	composite := make([]byte, min(window, (s.To-s.From)/2+1))
	for first := max(s.From, 3) | 1; first < s.To && ctx.Err() == nil; first += 2 * window {
		marks := composite[:min(window, (s.To-first+1)/2)]
		sieve(marks, first, factors)
		primes += int64(bytes.Count(marks, []byte{0}))
	}
	return primes, ctx.Err()
}

// sieve sets marks[i] if the odd number first + 2i is a multiple of one of the factors, other than that factor.
func sieve(marks []byte, first int64, factors []int64) {
	clear(marks)
	end := int64(len(marks))
	for _, p := range factors {
		if p*p >= first+2*end {
			break
		}
		multiple := max((first+p-1)/p|1, p) * p
		for i := (multiple - first) / 2; i < end; i += p {
			marks[i] = 1
		}
	}
}

// known holds the odd primes below end, which all inputs of a worker share.
var known struct {
	sync.Mutex
	primes []int64
	end    int64
}

// oddPrimesTo returns the odd primes up to limit, and perhaps some more.
func oddPrimesTo(limit int64) []int64 {
	known.Lock()
	defer known.Unlock()
	for known.end = max(known.end, 3); known.end <= limit; {
		// The next stretch ends below the square of its start, so its factors are known.
		marks := make([]byte, min(known.end, window))
		sieve(marks, known.end, known.primes)
		for i, composite := range marks {
			if composite == 0 {
				known.primes = append(known.primes, known.end+2*int64(i))
			}
		}
		known.end += 2 * int64(len(marks))
	}
	return known.primes
}
