package codec

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"

	"github.com/millrace/millrace/internal/panics"
)

type binaryMethods interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type gobMethods interface {
	gob.GobEncoder
	gob.GobDecoder
}

type textMethods interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// marshalerCoder returns a coder that uses t's own methods, if it has a pair.
func marshalerCoder(t reflect.Type) (coder, bool) {
	switch {
	case owns[binaryMethods](t):
		return methodCoder("binary", binaryMethods.MarshalBinary, binaryMethods.UnmarshalBinary), true
	case t.Kind() != reflect.Struct: // an enumeration's text is slower than its number, and can lose it
		return coder{}, false
	case owns[gobMethods](t):
		return methodCoder("gob", gobMethods.GobEncode, gobMethods.GobDecode), true
	case owns[textMethods](t):
		return methodCoder("text", textMethods.MarshalText, textMethods.UnmarshalText), true
	}
	return coder{}, false
}

// owns reports whether *t has the methods M, and cannot have them from an
// embedded field: those of an embedded time.Time would drop every other field.
func owns[M any](t reflect.Type) bool {
	methods := reflect.TypeFor[M]()
	if !reflect.PointerTo(t).Implements(methods) {
		return false
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(methods) || reflect.PointerTo(f.Type).Implements(methods)) {
				return false
			}
		}
	}
	return true
}

func methodCoder[M any](name string, marshal func(M) ([]byte, error), unmarshal func(M, []byte) error) coder {
	return coder{
		schema: name,
		least:  1,
		encode: func(dst []byte, v reflect.Value, _ int) (_ []byte, err error) {
			defer panics.Recover(&err)
			data, err := marshal(v.Addr().Interface().(M))
			if err != nil {
				return nil, fmt.Errorf("encoding %v: %w", v.Type(), err)
			}
			return appendSized(dst, data), nil
		},
		decode: func(src []byte, v reflect.Value, _ int) (_ []byte, err error) {
			defer panics.Recover(&err)
			data, rest, err := cutSized(src)
			if err != nil {
				return nil, err
			}
			v.SetZero()
			// The copy is for methods that keep their argument, though they should not.
			if err := unmarshal(v.Addr().Interface().(M), bytes.Clone(data)); err != nil {
				return nil, fmt.Errorf("decoding %v: %w", v.Type(), err)
			}
			return rest, nil
		},
	}
}
