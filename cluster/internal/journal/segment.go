// Package journal holds the binary files of a job directory: its inputs, and the segments in which results are
// committed.
package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/shareddir"
)

// MaxValue is the most bytes in one encoded result.
const MaxValue = 1 << 30

// SumSize is the length of the checksum that follows each value.
const SumSize = 4

// ErrDamaged means that a file is missing, cut short or changed.
var ErrDamaged = errors.New("damaged")

var (
	segmentFormat = frame.Format{Magic: [4]byte{'M', 'R', 'C', 'S'}, Version: 1, Limit: 1 << 30}
	headerCodec   = sync.OnceValues(codec.For[Header])
	castagnoli    = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
)

// Header opens a segment. The values follow it, in the order of its entries.
type Header struct {
	Run, Launch, Attempt int
	Charges              []Charge
	Entries              []Entry
}

// Charge is one failed attempt at an input.
type Charge struct {
	Input int
	Cause string
}

// Entry is one finished input.
type Entry struct {
	Input  int
	Size   int  // of its value and checksum
	Failed bool // the value describes an error
}

// Builder gathers a segment.
type Builder struct {
	Header
	values []byte
}

// Add copies in the value of a finished input.
func (b *Builder) Add(input int, value []byte, failed bool) {
	b.values = binary.LittleEndian.AppendUint32(append(b.values, value...), sum(input, value))
	b.Entries = append(b.Entries, Entry{Input: input, Size: len(value) + SumSize, Failed: failed})
}

// Size returns the bytes of the values so far.
func (b *Builder) Size() int { return len(b.values) }

// Commit writes the segment. The error is fs.ErrExist if another was first.
func (b *Builder) Commit(dir *shareddir.Dir, name string) error {
	c, err := headerCodec()
	if err != nil {
		return err
	}
	header, err := c.Append(nil, &b.Header)
	if err != nil {
		return err
	}
	file, err := segmentFormat.Append(make([]byte, 0, frame.HeaderSize+len(header)+len(b.values)), 0, header)
	if err != nil {
		return err
	}
	return dir.Commit(name, append(file, b.values...))
}

// The input's index seeds the checksum, so that a sound value in the wrong place does not pass.
func sum(input int, value []byte) uint32 { return crc32.Update(uint32(input)+1, castagnoli(), value) }

// verify returns the value in the bytes of an entry, if they are sound.
func verify(input int, entry []byte) ([]byte, bool) {
	n := len(entry) - SumSize
	if n < 0 || binary.LittleEndian.Uint32(entry[n:]) != sum(input, entry[:n]) {
		return nil, false
	}
	return entry[:n], true
}

// Segment is a committed segment, less its values.
type Segment struct {
	Header
	Name   string
	Values int64        // where in the file they start
	Void   map[int]bool // the inputs whose entries were found damaged
}

// ReadSegment reads the header of a segment. The error is fs.ErrNotExist or [ErrDamaged] if the file is.
func ReadSegment(dir *shareddir.Dir, name string) (*Segment, error) {
	f, size, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := segmentFormat.NewReader(io.NewSectionReader(f, 0, size))
	_, payload, err := r.Read(nil)
	if err != nil {
		return nil, classify(dir.Path(name), err)
	}
	c, err := headerCodec()
	if err != nil {
		return nil, err
	}
	header, err := c.Unmarshal(payload)
	if err != nil {
		return nil, classify(dir.Path(name), err)
	}
	return &Segment{Header: header, Name: name, Values: r.Offset()}, nil
}

// classify tells bad bytes, which are ErrDamaged, from a failure to read them.
func classify(path string, err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	if errors.Is(err, frame.ErrNewer) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
}
