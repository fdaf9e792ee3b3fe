package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// emptyCoder spends a byte on a value that needs none, so that a length can
// always be checked against the bytes that follow it.
func emptyCoder() coder {
	return coder{
		schema: "struct{}",
		least:  1,
		encode: func(dst []byte, _ reflect.Value, _ int) ([]byte, error) { return append(dst, 0), nil },
		decode: func(src []byte, _ reflect.Value, _ int) ([]byte, error) {
			_, rest, err := cutSized(src)
			return rest, err
		},
	}
}

// reachable reports whether reflection can set all that f holds. The exported
// fields of an embedded struct can be set even if its type is unexported.
func reachable(f reflect.StructField) bool {
	_, opaque := marshalerCoder(f.Type)
	return f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct && !opaque
}

func (b builder) structCoder(t reflect.Type, path string) (coder, error) {
	type field struct {
		*coder
		index int
	}
	var (
		fields  []field
		schemas []string
		least   int
	)
	for f := range t.Fields() {
		if f.Name == "_" {
			continue
		}
		if !reachable(f) {
			return coder{}, fmt.Errorf("%s.%s is unexported and would be lost; export it, or add MarshalBinary and UnmarshalBinary methods", path, f.Name)
		}
		c, err := b.build(f.Type, path+"."+f.Name)
		if err != nil {
			return coder{}, err
		}
		fields = append(fields, field{c, f.Index[0]})
		schemas = append(schemas, f.Name+" "+c.schema)
		least += c.least
	}
	if len(fields) == 0 {
		return emptyCoder(), nil
	}
	return coder{
		schema: "struct{" + strings.Join(schemas, "; ") + "}",
		least:  least,
		encode: func(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
			for i := 0; i < len(fields) && err == nil; i++ {
				dst, err = fields[i].encode(dst, v.Field(fields[i].index), depth)
			}
			return dst, err
		},
		decode: func(src []byte, v reflect.Value, depth int) (_ []byte, err error) {
			for i := 0; i < len(fields) && err == nil; i++ {
				src, err = fields[i].decode(src, v.Field(fields[i].index), depth)
			}
			return src, err
		},
	}, nil
}

func (b builder) arrayCoder(t reflect.Type, path string) (coder, error) {
	if t.Len() == 0 {
		return emptyCoder(), nil
	}
	elem, err := b.build(t.Elem(), path+"[i]")
	if err != nil {
		return coder{}, err
	}
	return coder{
		schema: fmt.Sprintf("[%d]%s", t.Len(), elem.schema),
		least:  t.Len() * elem.least,
		encode: elem.encodeEach,
		decode: elem.decodeEach,
	}, nil
}

// encodeEach encodes the elements of an array or slice, which are of c's type.
func (c *coder) encodeEach(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
	if c.schema == "uint8" {
		return append(dst, v.Bytes()...), nil
	}
	n := v.Len()
	dst = slices.Grow(dst, n*c.least)
	if v.Kind() == reflect.Slice {
		switch floats := v.Addr().Interface().(type) {
		case *[]float32:
			return binary.Append(dst, binary.LittleEndian, *floats)
		case *[]float64:
			return binary.Append(dst, binary.LittleEndian, *floats)
		}
	}
	for i := 0; i < n && err == nil; i++ {
		dst, err = c.encode(dst, v.Index(i), depth)
	}
	return dst, err
}

// decodeEach fills the elements of an array or slice, which are of c's type.
func (c *coder) decodeEach(src []byte, v reflect.Value, depth int) (_ []byte, err error) {
	n := v.Len()
	if len(src) < n*c.least {
		return nil, ErrMalformed
	}
	if c.schema == "uint8" {
		return src[copy(v.Bytes(), src):], nil
	}
	if v.Kind() == reflect.Slice {
		switch floats := v.Addr().Interface().(type) {
		case *[]float32:
			n, err = binary.Decode(src, binary.LittleEndian, *floats)
			return src[n:], err
		case *[]float64:
			n, err = binary.Decode(src, binary.LittleEndian, *floats)
			return src[n:], err
		}
	}
	for i := 0; i < n && err == nil; i++ {
		src, err = c.decode(src, v.Index(i), depth)
	}
	return src, err
}

// A nillable is a slice, map or pointer: nil, or a count and that many entries.
// Only these can make a type recursive, so this is where depth is counted.
type nillable struct {
	schema string
	least  func() int // of an entry; known only once recursive types are complete
	count  func(v reflect.Value) int
	encode func(dst []byte, v reflect.Value, depth int) ([]byte, error)
	decode func(src []byte, v reflect.Value, count, depth int) ([]byte, error)
}

func (n nillable) coder() coder {
	return coder{
		schema: n.schema,
		least:  1,
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			switch {
			case v.IsNil():
				return append(dst, 0), nil
			case depth >= maxDepth:
				return nil, ErrTooDeep
			}
			return n.encode(binary.AppendUvarint(dst, uint64(n.count(v))+1), v, depth+1)
		},
		decode: func(src []byte, v reflect.Value, depth int) ([]byte, error) {
			v.SetZero()
			mark, size := binary.Uvarint(src)
			switch {
			case size <= 0:
				return nil, ErrMalformed
			case mark == 0:
				return src[size:], nil
			case mark-1 > uint64((len(src)-size)/n.least()):
				return nil, ErrMalformed
			case depth >= maxDepth:
				return nil, ErrTooDeep
			}
			return n.decode(src[size:], v, int(mark-1), depth+1)
		},
	}
}

func (b builder) pointerCoder(t reflect.Type, path string) (coder, error) {
	elem, err := b.build(t.Elem(), path)
	return nillable{
		schema: "*" + elem.schema,
		least:  func() int { return elem.least },
		count:  func(reflect.Value) int { return 0 },
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			return elem.encode(dst, v.Elem(), depth)
		},
		decode: func(src []byte, v reflect.Value, _, depth int) ([]byte, error) {
			v.Set(reflect.New(t.Elem()))
			return elem.decode(src, v.Elem(), depth)
		},
	}.coder(), err
}

func (b builder) sliceCoder(t reflect.Type, path string) (coder, error) {
	elem, err := b.build(t.Elem(), path+"[i]")
	return nillable{
		schema: "[]" + elem.schema,
		least:  func() int { return elem.least },
		count:  reflect.Value.Len,
		encode: elem.encodeEach,
		decode: func(src []byte, v reflect.Value, count, depth int) ([]byte, error) {
			v.Set(reflect.MakeSlice(t, count, count))
			return elem.decodeEach(src, v, depth)
		},
	}.coder(), err
}

func (b builder) mapCoder(t reflect.Type, path string) (coder, error) {
	key, err := b.build(t.Key(), "the key of "+path)
	if err != nil {
		return coder{}, err
	}
	elem, err := b.build(t.Elem(), path+"[k]")
	return nillable{
		schema: "map[" + key.schema + "]" + elem.schema,
		least:  func() int { return key.least + elem.least },
		count:  reflect.Value.Len,
		encode: func(dst []byte, m reflect.Value, depth int) (_ []byte, err error) {
			k, v := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			start := len(dst)
			spans := make([][2]int, 0, m.Len())
			for entry := m.MapRange(); entry.Next(); {
				from := len(dst)
				k.SetIterKey(entry)
				v.SetIterValue(entry)
				if dst, err = key.encode(dst, k, depth); err != nil {
					return nil, err
				}
				if dst, err = elem.encode(dst, v, depth); err != nil {
					return nil, err
				}
				spans = append(spans, [2]int{from - start, len(dst) - start})
			}
			sortSpans(dst[start:], spans)
			return dst, nil
		},
		decode: func(src []byte, m reflect.Value, count, depth int) (_ []byte, err error) {
			k, v := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			m.Set(reflect.MakeMapWithSize(t, count))
			for range count {
				if src, err = key.decode(src, k, depth); err != nil {
					return nil, err
				}
				if src, err = elem.decode(src, v, depth); err != nil {
					return nil, err
				}
				m.SetMapIndex(k, v)
			}
			return src, nil
		},
	}.coder(), err
}

// sortSpans rearranges data, which spans covers, so that the spans' bytes ascend.
func sortSpans(data []byte, spans [][2]int) {
	if len(spans) < 2 {
		return
	}
	old := bytes.Clone(data)
	slices.SortFunc(spans, func(a, b [2]int) int { return bytes.Compare(old[a[0]:a[1]], old[b[0]:b[1]]) })
	for _, s := range spans {
		data = data[copy(data, old[s[0]:s[1]]):]
	}
}
