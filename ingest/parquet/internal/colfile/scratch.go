package colfile

import (
	"math/bits"
	"sync"
	"weak"
)

// A Scratch recycles page buffers and decompressors among the readers of one dataset, and lets the collector have
// those that are idle. The zero value is ready, and it is safe for concurrent use.
type Scratch struct {
	zstd, gzip, brotli sync.Pool

	// A sync.Pool would keep a spare for each processor, and a page can be a hundred megabytes.
	mu   sync.Mutex
	idle [bits.UintSize * classSteps][]weak.Pointer[buffer] // by size class
}

const (
	classBits  = 2
	classSteps = 1 << classBits // size classes for each doubling
	minBuffer  = 4 << 10
)

// sizeClass returns the smallest class that holds n bytes, and its size.
func sizeClass(n int) (class, size int) {
	last := max(n, minBuffer) - 1
	shift := bits.Len(uint(last)) - 1 - classBits
	return shift*classSteps + last>>shift, (last>>shift + 1) << shift
}

// A buffer is shared by the pages that point into it, all on one goroutine.
type buffer struct {
	bytes []byte
	users int
	home  *Scratch
	self  weak.Pointer[buffer]
}

func (s *Scratch) get(n int) *buffer {
	b := s.reuse(n)
	if b == nil {
		_, size := sizeClass(n + n/8) // the next page will be about as large
		b = &buffer{bytes: make([]byte, size), home: s}
		b.self = weak.Make(b)
	}
	b.bytes, b.users = b.bytes[:n], 1
	return b
}

// reuse returns an idle buffer of between n and about 4n bytes, or nil.
func (s *Scratch) reuse(n int) *buffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	least, _ := sizeClass(n)
	for class := least; class <= least+2*classSteps; class++ {
		for idle := &s.idle[class]; len(*idle) > 0; {
			last := len(*idle) - 1
			b := (*idle)[last].Value()
			if *idle = (*idle)[:last]; b != nil {
				return b
			}
		}
	}
	return nil
}

func (b *buffer) share() *buffer {
	b.users++
	return b
}

func (b *buffer) release() {
	if b == nil {
		return
	}
	if b.users--; b.users > 0 {
		return
	}
	class, _ := sizeClass(cap(b.bytes))
	b.home.mu.Lock()
	defer b.home.mu.Unlock()
	b.home.idle[class] = append(b.home.idle[class], b.self)
}

// resize returns s with length n and any content.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}
