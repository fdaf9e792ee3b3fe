// Package scratch sizes the buffers that are reused from one image to the next.
package scratch

import "math/bits"

// Resized returns s with n elements, whose values are unspecified. If s is too
// small it is left as it is, and the result has a power of two as its capacity:
// so a buffer soon stops growing, and leaves less garbage than its own size.
func Resized[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return make([]T, n, 1<<bits.Len(uint(n-1)))
}
