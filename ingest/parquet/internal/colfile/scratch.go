package colfile

import (
	"math/bits"
	"sync"
)

// A Scratch recycles page buffers and decompressors among the readers of one dataset. The zero value is ready, and it
// is safe for concurrent use.
type Scratch struct {
	buffers            [64 * classSteps]sync.Pool // of *buffer, by size class
	zstd, gzip, brotli sync.Pool
}

const (
	classBits  = 2
	classSteps = 1 << classBits // size classes for each doubling
	minBuffer  = 4 << 10
)

// A buffer is shared by the pages that point into it, all on one goroutine.
type buffer struct {
	bytes []byte
	users int
	home  *sync.Pool
}

func (s *Scratch) get(n int) *buffer {
	last := max(n, minBuffer) - 1
	shift := bits.Len(uint(last)) - 1 - classBits
	home := &s.buffers[shift*classSteps+last>>shift]
	b, ok := home.Get().(*buffer)
	if !ok {
		b = &buffer{bytes: make([]byte, (last>>shift+1)<<shift), home: home}
	}
	b.bytes, b.users = b.bytes[:n], 1
	return b
}

func (b *buffer) share() *buffer {
	b.users++
	return b
}

func (b *buffer) release() {
	if b == nil {
		return
	}
	if b.users--; b.users == 0 {
		b.home.Put(b)
	}
}

// resize returns s with length n and any content.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}
