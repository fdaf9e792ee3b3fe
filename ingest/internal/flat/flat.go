// Package flat encodes a batch without copying its bulk. Slices of numbers, at
// the top of the value or in its fields, are exposed as the bytes that they are;
// all else goes into a head, through the value codec.
package flat

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/millrace/millrace/ingest/internal/strided"
	"github.com/millrace/millrace/internal/codec"
)

// A Codec splits values of type B. It is safe for concurrent use.
type Codec[B any] struct {
	rest    *codec.Codec[B]
	pointer bool    // B points to the struct or slice
	bulk    [][]int // the field index of each slice of numbers; empty for the value itself
}

// For returns the Codec of B, or an error if a value would not come back whole.
func For[B any]() (*Codec[B], error) {
	rest, err := codec.For[B]()
	if err != nil {
		return nil, err
	}
	c := &Codec[B]{rest: rest}
	t := reflect.TypeFor[B]()
	if c.pointer = t.Kind() == reflect.Pointer; c.pointer {
		t = t.Elem()
	}
	switch {
	case isBulk(t):
		c.bulk = [][]int{nil}
	case t.Kind() == reflect.Struct && !marshals(t):
		for field := range t.Fields() {
			if field.IsExported() && isBulk(field.Type) {
				c.bulk = append(c.bulk, field.Index)
			}
		}
	}
	return c, nil
}

func isBulk(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && strided.IsNumber(t.Elem()) && !marshals(t) && !marshals(t.Elem())
}

// marshals reports whether t may have its own idea of its encoding.
func marshals(t reflect.Type) bool {
	for _, name := range []string{"MarshalBinary", "GobEncode", "MarshalText"} {
		if _, ok := reflect.PointerTo(t).MethodByName(name); ok {
			return true
		}
	}
	return false
}

// Schema is the same on two machines if they can exchange values.
func (c *Codec[B]) Schema() string {
	order := "little"
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		order = "big"
	}
	return fmt.Sprintf("%s (%d-bit, %s-endian)", c.rest.Schema(), strconv.IntSize, order)
}

// slices returns the slices of numbers in *value: none if it is a nil pointer.
func (c *Codec[B]) slices(value *B) []reflect.Value {
	v := reflect.ValueOf(value).Elem()
	if c.pointer {
		if v = v.Elem(); !v.IsValid() {
			return nil
		}
	}
	slices := make([]reflect.Value, len(c.bulk))
	for i, index := range c.bulk {
		if slices[i] = v; index != nil {
			slices[i] = v.FieldByIndex(index)
		}
	}
	return slices
}

func bytesOf(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}

// Split appends the head of value to dst. The bodies point into value.
func (c *Codec[B]) Split(dst []byte, value B) (head []byte, bodies [][]byte, err error) {
	if v := reflect.ValueOf(&value).Elem(); c.pointer && !v.IsNil() {
		shallow := reflect.New(v.Type().Elem())
		shallow.Elem().Set(v.Elem())
		v.Set(shallow)
	}
	var lengths []byte // plus one, or zero for nil
	for _, slice := range c.slices(&value) {
		length := uint64(slice.Len())
		if !slice.IsNil() {
			length++
		}
		lengths = binary.AppendUvarint(lengths, length)
		bodies = append(bodies, bytesOf(slice))
		slice.SetZero()
	}
	head, err = c.rest.Append(dst, &value)
	return append(head, lengths...), bodies, err
}

// ErrTooLarge means that a head asks for more than the limit.
var ErrTooLarge = errors.New("batch is over the size limit")

// Memory is the slices of an earlier value, for another to use.
type Memory []reflect.Value

// Join makes the value that a head describes, and returns the bodies to be
// filled, which are of at most limit bytes in all. They lie in *memory where that
// has room; it is grown where it has not.
func (c *Codec[B]) Join(head []byte, memory *Memory, limit int64) (value B, bodies [][]byte, err error) {
	if head, err = c.rest.Decode(head, &value); err != nil {
		return value, nil, err
	}
	slices := c.slices(&value)
	lengths := make([]int, len(slices))
	for i, slice := range slices {
		length, n := binary.Uvarint(head)
		if n <= 0 {
			return value, nil, codec.ErrMalformed
		}
		size := int64(slice.Type().Elem().Size())
		if length > uint64(limit/size)+1 {
			return value, nil, ErrTooLarge
		}
		head, lengths[i] = head[n:], int(length)-1
		limit -= int64(max(lengths[i], 0)) * size
	}
	if len(head) > 0 {
		return value, nil, codec.ErrMalformed
	}

	if *memory == nil {
		*memory = make(Memory, len(c.bulk))
	}
	for i, slice := range slices {
		n, kept := lengths[i], &(*memory)[i]
		if n < 0 {
			slice.SetZero()
			continue
		}
		if !kept.IsValid() || kept.Len() < n {
			*kept = reflect.MakeSlice(slice.Type(), n, n)
		}
		slice.Set(kept.Slice3(0, n, n))
		bodies = append(bodies, bytesOf(slice))
	}
	return value, bodies, nil
}
