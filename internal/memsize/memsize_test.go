package memsize_test

import (
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/memsize"
)

type node struct{ next *node }

type stated struct{ _ []byte }

func (stated) MemorySize() int64 { return 1000 }

func used[T any](value T) int64 { return memsize.Used[T]()(&value) }

func TestValuesAreMeasured(t *testing.T) {
	ring := make([]node, 20)
	for i := range ring {
		ring[i].next = &ring[(i+1)%len(ring)]
	}
	grown, shared := make([]int32, 10, 15), new([100]byte)
	for name, c := range map[string]struct{ got, want int64 }{
		"text":                 {used([]string{"ab", "cde"}), 2*16 + 5},
		"a slice's length":     {used(grown), 40},
		"a slice's capacity":   {memsize.Held[[]int32]()(&grown), 60},
		"a cycle":              {used(&ring[0]), 20 * 8},
		"one array twice":      {used([2]*[100]byte{shared, shared}), 100},
		"behind an interface":  {used(any("abc")), 16 + 3},
		"a value that says":    {used(stated{}), 1000},
		"elements that say so": {used(make([]stated, 2)), 2*24 + 2000},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d bytes, want %d", name, c.got, c.want)
		}
	}
}

func TestFlatAndSharedValuesNeedNoMeasuring(t *testing.T) {
	type locked struct {
		sync.Mutex
		Cache []byte
	}
	if memsize.Used[[4]int]() != nil || memsize.Used[time.Time]() != nil || memsize.Used[locked]() != nil {
		t.Error("got a function")
	}
}
