package codec

import (
	"encoding/binary"
	"math"
	"reflect"
)

func scalarCoder(t reflect.Type) (coder, bool) {
	var c coder
	switch t.Kind() {
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		c = coder{least: 1, encode: encodeByte, decode: decodeByte}
	case reflect.Int, reflect.Int16, reflect.Int32, reflect.Int64:
		c = coder{least: 1, encode: encodeInt, decode: decodeInt}
	case reflect.Uint, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		c = coder{least: 1, encode: encodeUint, decode: decodeUint}
	case reflect.Float32, reflect.Float64:
		c = floatCoder(int(t.Size()))
	case reflect.Complex64, reflect.Complex128:
		c = complexCoder(int(t.Size()) / 2)
	case reflect.String:
		c = coder{least: 1, encode: encodeString, decode: decodeString}
	default:
		return c, false
	}
	c.schema = t.Kind().String()
	return c, true
}

func encodeByte(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	switch {
	case v.CanUint():
		return append(dst, byte(v.Uint())), nil
	case v.CanInt():
		return append(dst, byte(v.Int())), nil
	case v.Bool():
		return append(dst, 1), nil
	}
	return append(dst, 0), nil
}

func decodeByte(src []byte, v reflect.Value, _ int) ([]byte, error) {
	switch {
	case len(src) == 0:
		return nil, ErrMalformed
	case v.CanUint():
		v.SetUint(uint64(src[0]))
	case v.CanInt():
		v.SetInt(int64(int8(src[0])))
	default:
		v.SetBool(src[0] != 0)
	}
	return src[1:], nil
}

func encodeInt(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return binary.AppendVarint(dst, v.Int()), nil
}

func decodeInt(src []byte, v reflect.Value, _ int) ([]byte, error) {
	x, n := binary.Varint(src)
	if n <= 0 || v.OverflowInt(x) {
		return nil, ErrMalformed
	}
	v.SetInt(x)
	return src[n:], nil
}

func encodeUint(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return binary.AppendUvarint(dst, v.Uint()), nil
}

func decodeUint(src []byte, v reflect.Value, _ int) ([]byte, error) {
	x, n := binary.Uvarint(src)
	if n <= 0 || v.OverflowUint(x) {
		return nil, ErrMalformed
	}
	v.SetUint(x)
	return src[n:], nil
}

func appendFloat(dst []byte, x float64, size int) []byte {
	if size == 4 {
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(x)))
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(x))
}

func readFloat(src []byte, size int) float64 {
	if size == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(src)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(src))
}

func floatCoder(size int) coder {
	return coder{
		least: size,
		encode: func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return appendFloat(dst, v.Float(), size), nil
		},
		decode: func(src []byte, v reflect.Value, _ int) ([]byte, error) {
			if len(src) < size {
				return nil, ErrMalformed
			}
			v.SetFloat(readFloat(src, size))
			return src[size:], nil
		},
	}
}

func complexCoder(half int) coder {
	return coder{
		least: 2 * half,
		encode: func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return appendFloat(appendFloat(dst, real(v.Complex()), half), imag(v.Complex()), half), nil
		},
		decode: func(src []byte, v reflect.Value, _ int) ([]byte, error) {
			if len(src) < 2*half {
				return nil, ErrMalformed
			}
			v.SetComplex(complex(readFloat(src, half), readFloat(src[half:], half)))
			return src[2*half:], nil
		},
	}
}

func encodeString(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return appendSized(dst, v.String()), nil
}

func decodeString(src []byte, v reflect.Value, _ int) ([]byte, error) {
	data, rest, err := cutSized(src)
	v.SetString(string(data))
	return rest, err
}

func appendSized[S string | []byte](dst []byte, data S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func cutSized(src []byte) (data, rest []byte, err error) {
	size, n := binary.Uvarint(src)
	if n <= 0 || size > uint64(len(src)-n) {
		return nil, nil, ErrMalformed
	}
	return src[n:][:size], src[n:][size:], nil
}
