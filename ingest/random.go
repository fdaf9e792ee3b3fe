package ingest

import "math/bits"

// random is the SplitMix64 generator. A saved State is a place in a shuffled
// order, so the order must not change with Go's release, as math/rand's may.
type random uint64

// The uses of randomness, each with a stream of its own.
const (
	forParts = iota + 1
	forKeys
	forDelays
	forStages
)

func (r *random) next() uint64 {
	*r += 0x9e3779b97f4a7c15
	z := uint64(*r)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// fork returns a generator that depends on r and n alone.
func (r random) fork(n int64) random {
	child := random(r.next() ^ uint64(n))
	return random(child.next())
}

// at returns the number that next would give after n calls.
func (r random) at(n int64) uint64 {
	r += random(n) * 0x9e3779b97f4a7c15
	return r.next()
}

func permute[E any](r random, s []E) {
	for i := len(s) - 1; i > 0; i-- {
		j, _ := bits.Mul64(r.next(), uint64(i+1))
		s[i], s[j] = s[j], s[i]
	}
}
