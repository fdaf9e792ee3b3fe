package journal

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"slices"

	"github.com/millrace/millrace/internal/shareddir"
)

// readSize is the most bytes that are read at once, unless one value has more.
const readSize = 1 << 20

// Location is where an entry's bytes are.
type Location struct {
	Entry
	Segment string
	Offset  int64
}

// Value is the value at a location.
type Value struct {
	Location
	Data    []byte // valid until the next is yielded
	Damaged bool   // there is no Data
}

// Values reads and verifies the values at the locations, in that order. Neighbours share one read.
func Values(dir *shareddir.Dir, locations []Location) iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		var buf []byte
		for rest := locations; len(rest) > 0; {
			first, n, size := rest[0], 1, rest[0].Size
			for n < len(rest) && rest[n].Segment == first.Segment && rest[n].Offset == first.Offset+int64(size) && size+rest[n].Size <= readSize {
				n, size = n+1, size+rest[n].Size
			}
			buf = slices.Grow(buf[:0], size)[:size]
			read, err := readAt(dir, first.Segment, buf, first.Offset)
			if err != nil {
				yield(Value{}, err)
				return
			}
			data := buf[:read]
			for _, l := range rest[:n] {
				entry := data[:min(l.Size, len(data))]
				value, sound := verify(l.Input, entry)
				if !yield(Value{Location: l, Data: value, Damaged: !sound || len(entry) < l.Size}, nil) {
					return
				}
				data = data[len(entry):]
			}
			rest = rest[n:]
		}
	}
}

// readAt reads as much as there is, which is nothing if the file is missing.
func readAt(dir *shareddir.Dir, name string, buf []byte, offset int64) (int, error) {
	f, _, err := dir.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer f.Close()
	n, err := f.ReadAt(buf, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// ReadSingle returns the value in a segment that has just one. The error is fs.ErrNotExist or [ErrDamaged] if it is.
func ReadSingle(dir *shareddir.Dir, name string) ([]byte, error) {
	s, err := ReadSegment(dir, name)
	if err != nil {
		return nil, err
	}
	if len(s.Entries) == 1 && s.Entries[0].Size >= SumSize && s.Entries[0].Size <= MaxValue+SumSize {
		for v, err := range Values(dir, []Location{{Entry: s.Entries[0], Segment: name, Offset: s.Values}}) {
			if !v.Damaged {
				return v.Data, err
			}
		}
	}
	return nil, classify(dir.Path(name), errors.New("its checksum is wrong"))
}
