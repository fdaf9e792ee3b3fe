package vision

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math"
	"os"
	"sync"

	"github.com/millrace/millrace/ingest"
)

const (
	// By default the index is 1/indexShare of the dataset, within these bounds.
	indexShare                 = 48
	minIndexSize, maxIndexSize = 64 << 10, 128 << 20
	// typicalFile stands in for the size of a record where only their number is known.
	typicalFile = 110 << 10

	// An entry is its tag, its length and its seek points.
	entryHeader = 8 + 4
	// bytesPerSlot is the size of the index for each slot of its hash table.
	bytesPerSlot = 64
)

// An index keeps the seek points of JPEG records from one epoch to the next.
//
// It never drops an entry. An epoch meets each record once, in a new order, so
// replacing entries could gain no hits, and would lose some.
type index struct {
	mu      sync.Mutex
	budget  int64 // 0 for the default
	dataset ingest.Dataset

	once    sync.Once
	seed    maphash.Seed
	slots   []uint32 // open addressing; 1 + an entry's offset, or 0
	used    int
	entries []byte
}

// expect tells the index what it will hold. A nil index ignores it.
func (x *index) expect(d ingest.Dataset) {
	if x != nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.dataset = d
	}
}

// allocate takes all the memory, and touches it, so that a filling index does not
// look like a leak.
func (x *index) allocate() {
	x.mu.Lock()
	defer x.mu.Unlock()
	bytes := x.dataset.Bytes
	if bytes <= 0 {
		bytes = x.dataset.Records * typicalFile
	}
	size := min(cmp.Or(x.budget, min(max(bytes/indexShare, minIndexSize), maxIndexSize)), math.MaxUint32)
	x.seed = maphash.MakeSeed()
	x.slots = make([]uint32, size/bytesPerSlot+1)
	x.entries = make([]byte, max(0, size-4*int64(len(x.slots))))
	touch(x.slots)
	touch(x.entries)
	x.entries = x.entries[:0]
}

func touch[T byte | uint32](s []T) {
	for i := 0; i < len(s); i += os.Getpagesize() / 4 {
		s[i] = 0
	}
}

// find returns a tag for these bytes of this record, and the points stored under it, if any.
func (x *index) find(key ingest.Key, data []byte) (tag uint64, points []byte) {
	x.once.Do(x.allocate)
	tag = maphash.Comparable(x.seed, [3]uint64{uint64(key.Part), uint64(key.Index), maphash.Bytes(x.seed, data)})
	x.mu.Lock()
	defer x.mu.Unlock()
	_, points = x.probe(tag)
	return tag, points
}

// probe returns the slot that has tag or, with no points, the free one that would.
func (x *index) probe(tag uint64) (slot *uint32, points []byte) {
	for i := int(tag % uint64(len(x.slots))); ; i = (i + 1) % len(x.slots) {
		if x.slots[i] == 0 {
			return &x.slots[i], nil
		}
		if entry := x.entries[x.slots[i]-1:]; binary.LittleEndian.Uint64(entry) == tag {
			return &x.slots[i], entry[entryHeader:][:binary.LittleEndian.Uint32(entry[8:])]
		}
	}
}

// allowance returns how many bytes of points a file of this size can have, if
// every record is to have some.
func (x *index) allowance(fileSize int) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	share := 1 / float64(max(x.dataset.Records, 1))
	if x.dataset.Bytes > 0 {
		share = float64(fileSize) / float64(x.dataset.Bytes)
	}
	return int(share*float64(cap(x.entries))) - entryHeader
}

// add stores points under tag, if there is room.
func (x *index) add(tag uint64, points []byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.entries)+entryHeader+len(points) > cap(x.entries) || x.used >= len(x.slots)*3/4 {
		return
	}
	if slot, _ := x.probe(tag); *slot == 0 {
		*slot = uint32(len(x.entries)) + 1
		x.used++
		x.entries = binary.LittleEndian.AppendUint64(x.entries, tag)
		x.entries = binary.LittleEndian.AppendUint32(x.entries, uint32(len(points)))
		x.entries = append(x.entries, points...)
	}
}
