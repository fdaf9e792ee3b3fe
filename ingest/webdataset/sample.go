package webdataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strconv"
)

// ErrNoField reports that a sample lacks the field that was asked for.
var ErrNoField = errors.New("no field")

// A Sample is the members of a shard that share a key. The bytes that its methods return point into it.
type Sample struct {
	// data is a series of entries: the lengths of a name and of a value, then the two. The first has the key as its
	// name, and no value. Being in one piece, a Sample needs no memory but a loader's buffer.
	data []byte
}

const entryHeader = 4 + 8

func putEntry(entry, name []byte, size int64) {
	binary.LittleEndian.PutUint32(entry, uint32(len(name)))
	binary.LittleEndian.PutUint64(entry[4:], uint64(size))
	copy(entry[entryHeader:], name)
}

func splitEntry(data []byte) (name, value, rest []byte) {
	if len(data) == 0 {
		return nil, nil, nil
	}
	middle := entryHeader + int(binary.LittleEndian.Uint32(data))
	end := middle + int(binary.LittleEndian.Uint64(data[4:]))
	return data[entryHeader:middle], data[middle:end:end], data[end:]
}

// Key returns the path of the sample's members, without their extensions.
func (s Sample) Key() string {
	key, _, _ := splitEntry(s.data)
	return string(key)
}

// Fields yields each field's name, in lower case, and its bytes, in the order of the shard.
func (s Sample) Fields() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var name, value []byte
		for _, _, rest := splitEntry(s.data); len(rest) > 0; {
			if name, value, rest = splitEntry(rest); !yield(string(name), value) {
				return
			}
		}
	}
}

// Bytes returns the first of the given fields that the sample has, as in Bytes("jpg", "png"). Names are in lower case,
// whatever their case in the shard. If it has none, the error wraps [ErrNoField] and lists those that it has.
func (s Sample) Bytes(fields ...string) ([]byte, error) {
	for _, field := range fields {
		if value, ok := lookup(s, field); ok {
			return value, nil
		}
	}
	var wanted, there []string
	wanted = append(wanted, fields...) // a copy, so that the arguments can stay on the caller's stack
	for name := range s.Fields() {
		there = append(there, name)
	}
	hint := ""
	if len(there) == 1 {
		hint = " (a sample's members must be neighbours, as tar --sort=name makes them)"
	}
	return nil, fmt.Errorf("webdataset: sample %q has %w %q among %q%s", s.Key(), ErrNoField, wanted, there, hint)
}

func lookup[Name string | []byte](s Sample, field Name) ([]byte, bool) {
	var name, value []byte
	for _, _, rest := splitEntry(s.data); len(rest) > 0; {
		if name, value, rest = splitEntry(rest); string(name) == string(field) {
			return value, true
		}
	}
	return nil, false
}

// Int64 returns a field that holds a decimal integer, as "cls" does. Space around it is ignored.
func (s Sample) Int64(field string) (int64, error) {
	text, err := s.Bytes(field)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("webdataset: field %q of sample %q is not an integer: %.40q", field, s.Key(), text)
	}
	return n, nil
}
