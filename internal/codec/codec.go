// Package codec turns Go values into bytes and back, exactly.
//
// Equal values give equal bytes, so an encoding can be fingerprinted. NaN,
// integers of any size, strings that are not UTF-8, pointers to zero, and the
// difference between nil and empty all survive. A [time.Time] keeps its instant
// and its offset. Pointers that were shared come back as copies. JSON, gob and
// CBOR each change some of these without a word, which is why this package exists.
//
// A type that would lose data is refused by [For]: one with unexported fields,
// interfaces, functions or channels, unless it has MarshalBinary and
// UnmarshalBinary methods (or, for a struct, the gob or text pair). Struct tags
// mean nothing here.
//
// The bytes hold no field names, so store [Codec.Schema] beside them and compare
// it before decoding:
//
//	bool, 8-bit integers  one byte
//	other integers        varint
//	float, complex        IEEE 754, little-endian
//	string                length, bytes
//	slice                 length+1 (0 for nil), elements
//	map                   length+1 (0 for nil), entries sorted by their bytes
//	pointer               0 for nil, or 1 and the value
//	array, struct         elements or fields in order; one zero byte if there are none
//	marshaler             length, bytes
package codec

import (
	"errors"
	"fmt"
	"reflect"
)

var (
	// ErrUnsupported means that values of a type would not come back whole.
	ErrUnsupported = errors.New("cannot be stored")
	// ErrMalformed means that bytes are not an encoding of the type asked for.
	ErrMalformed = errors.New("malformed value")
	// ErrTooDeep means that a value is nested over 10,000 deep, as one with a cycle is.
	ErrTooDeep = errors.New("value is nested too deeply, or refers to itself")
)

const maxDepth = 10_000

// A Codec encodes and decodes values of type T. It is safe for concurrent use.
type Codec[T any] struct {
	root   *coder
	schema string
}

// For returns the Codec of T, or an error that wraps [ErrUnsupported] and names
// the field at fault. Call it once, not for each value.
func For[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	b := builder{open: map[reflect.Type]*coder{}}
	root, err := b.build(t, t.String())
	if err != nil {
		return nil, fmt.Errorf("type %v %w: %w", t, ErrUnsupported, err)
	}
	return &Codec[T]{root: root, schema: root.schema}, nil
}

// Schema describes the layout of T, as in "struct{N int; Tags []string}".
// Renaming a type does not change it; adding, renaming or moving a field does.
func (c *Codec[T]) Schema() string { return c.schema }

// Append appends the encoding of *v, which is at least one byte, to dst.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	out, err := c.root.encode(dst, reflect.ValueOf(v).Elem(), 0)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// Decode overwrites *v with the first value in src, and returns the bytes after
// it. The value shares no memory with src, nor with what *v held before.
func (c *Codec[T]) Decode(src []byte, v *T) (rest []byte, err error) {
	return c.root.decode(src, reflect.ValueOf(v).Elem(), 0)
}

// Marshal returns the encoding of v.
func (c *Codec[T]) Marshal(v T) ([]byte, error) { return c.Append(nil, &v) }

// Unmarshal decodes src, which must hold exactly one value.
func (c *Codec[T]) Unmarshal(src []byte) (v T, err error) {
	rest, err := c.Decode(src, &v)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%w: %d bytes are left over", ErrMalformed, len(rest))
	}
	return v, err
}

// A coder handles one type. The values that it is given are addressable.
type coder struct {
	schema string
	least  int // bytes in the shortest encoding, which bounds what a length may claim
	encode func(dst []byte, v reflect.Value, depth int) ([]byte, error)
	decode func(src []byte, v reflect.Value, depth int) ([]byte, error)
}

// A builder makes the coders of a type and of everything in it.
type builder struct {
	open map[reflect.Type]*coder // types being built, which a recursive type meets again
}

// build returns the coder of t, which is found at path. The coder of a
// recursive type is complete only once the outermost call has returned.
func (b builder) build(t reflect.Type, path string) (*coder, error) {
	if c, ok := b.open[t]; ok {
		return c, nil
	}
	c := &coder{schema: fmt.Sprintf("^%d", len(b.open)), least: 1}
	b.open[t] = c
	defer delete(b.open, t)

	built, err := b.choose(t, path)
	*c = built
	return c, err
}

func (b builder) choose(t reflect.Type, path string) (coder, error) {
	if c, ok := marshalerCoder(t); ok {
		return c, nil
	}
	if c, ok := scalarCoder(t); ok {
		return c, nil
	}
	switch t.Kind() {
	case reflect.Struct:
		return b.structCoder(t, path)
	case reflect.Array:
		return b.arrayCoder(t, path)
	case reflect.Slice:
		return b.sliceCoder(t, path)
	case reflect.Map:
		return b.mapCoder(t, path)
	case reflect.Pointer:
		return b.pointerCoder(t, path)
	}
	return coder{}, fmt.Errorf("%s is of kind %v; use a concrete data type, or add MarshalBinary and UnmarshalBinary methods", path, t.Kind())
}
