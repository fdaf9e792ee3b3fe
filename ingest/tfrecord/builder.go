package tfrecord

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// headroom is kept at the start of a Builder's buffer for the outermost tag and length, which are known last.
const headroom = 1 + binary.MaxVarintLen64

// A Builder encodes Examples, one after another in the same memory. The zero value is ready to use.
type Builder struct {
	buffer []byte
}

// Reset starts a new Example, and takes back the memory of the last.
func (b *Builder) Reset() { b.buffer = append(b.buffer[:0], make([]byte, headroom)...) }

// Bytes adds a list of byte strings.
func (b *Builder) Bytes(name string, values ...[]byte) {
	size := 0
	for _, value := range values {
		size += fieldSize(len(value))
	}
	b.begin(name, BytesList, size)
	for _, value := range values {
		b.buffer = append(appendField(b.buffer, onlyField, len(value)), value...)
	}
}

// Int64s adds a list of integers.
func (b *Builder) Int64s(name string, values ...int64) {
	size := 0
	for _, value := range values {
		size += protowire.SizeVarint(uint64(value))
	}
	b.beginPacked(name, Int64List, size)
	for _, value := range values {
		b.buffer = protowire.AppendVarint(b.buffer, uint64(value))
	}
}

// Float32s adds a list of floats.
func (b *Builder) Float32s(name string, values ...float32) {
	b.beginPacked(name, FloatList, 4*len(values))
	for _, value := range values {
		b.buffer = protowire.AppendFixed32(b.buffer, math.Float32bits(value))
	}
}

// Example returns the features added since the last Reset. It is valid until the next call of any method.
func (b *Builder) Example() Example {
	if len(b.buffer) == 0 {
		b.Reset()
	}
	size := len(b.buffer) - headroom
	start := len(b.buffer) - fieldSize(size)
	appendField(b.buffer[start:start], onlyField, size)
	return b.buffer[start:]
}

// begin encodes an entry as far as the body of its list, which is size bytes long.
func (b *Builder) begin(name string, kind Kind, size int) {
	if len(b.buffer) == 0 {
		b.Reset()
	}
	feature := fieldSize(size)
	b.buffer = appendField(b.buffer, onlyField, fieldSize(len(name))+fieldSize(feature))
	b.buffer = append(appendField(b.buffer, keyField, len(name)), name...)
	b.buffer = appendField(b.buffer, valueField, feature)
	b.buffer = appendField(b.buffer, protowire.Number(kind), size)
}

func (b *Builder) beginPacked(name string, kind Kind, size int) {
	if size == 0 {
		b.begin(name, kind, 0)
		return
	}
	b.begin(name, kind, fieldSize(size))
	b.buffer = appendField(b.buffer, onlyField, size)
}

// appendField appends the tag and length of a length-delimited field.
func appendField(b []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.BytesType), uint64(size))
}

func fieldSize(size int) int { return 1 + protowire.SizeBytes(size) }
