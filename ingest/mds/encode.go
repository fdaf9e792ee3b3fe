package mds

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

// writable reports whether [column.append] knows the encoding.
func (c *column) writable() bool {
	switch c.family {
	case "bytes", "str", "json", "png", "pil", "str_int", "str_float", "str_decimal":
		return c.family == c.Encoding
	case "jpeg", "ndarray":
		return true
	default:
		return c.dtype != ""
	}
}

// append encodes value onto b.
func (c *column) append(b []byte, value any) ([]byte, error) {
	switch c.family {
	case "bytes", "jpeg", "png":
		if v, ok := value.([]byte); ok {
			return append(b, v...), nil
		}
	case "str":
		if v, ok := value.(string); ok && !utf8.ValidString(v) {
			return b, errors.New("the text is not UTF-8")
		} else if ok {
			return append(b, v...), nil
		}
	case "json":
		text, err := json.Marshal(value)
		return append(b, text...), err
	case "pil":
		if v, ok := value.(Pixels); ok && (v.Mode == "" || !v.whole()) {
			return b, fmt.Errorf("%d bytes are not %dx%d pixels of mode %q", len(v.Data), v.Width, v.Height, v.Mode)
		} else if ok {
			return v.append(b), nil
		}
	case "ndarray":
		if v, ok := value.(Array); ok {
			return c.appendArray(b, v)
		}
	case "str_int", "str_float", "str_decimal":
		return c.appendDigits(b, value)
	default:
		return c.dtype.appendNumber(b, value)
	}
	return b, wrongType(value)
}

func wrongType(value any) error { return fmt.Errorf("cannot hold a value of type %T", value) }

func (c *column) appendDigits(b []byte, value any) ([]byte, error) {
	var text string
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		text = strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		text = strconv.FormatUint(v.Uint(), 10)
	case v.CanFloat() && c.family != "str_int":
		return strconv.AppendFloat(b, v.Float(), 'g', -1, 64), nil
	case v.Kind() == reflect.String:
		text = v.String()
	default:
		return b, wrongType(value)
	}
	digits := strings.TrimPrefix(text, "-")
	if _, err := json.Marshal(json.Number(text)); err != nil || text == "" ||
		(c.family == "str_int" && strings.Trim(digits, "0123456789") != "") {
		return b, fmt.Errorf("cannot hold %q", text)
	}
	return append(b, text...), nil
}

func (d DType) appendNumber(b []byte, value any) ([]byte, error) {
	v := reflect.ValueOf(value)
	if !v.CanInt() && !v.CanUint() && (!v.CanFloat() || !d.float()) {
		return b, wrongType(value)
	}
	var bits uint64
	negative := false
	switch {
	case d == Float16:
		bits = uint64(toHalf(toFloat(v)))
	case d == Float32:
		bits = uint64(math.Float32bits(float32(toFloat(v))))
	case d == Float64:
		bits = math.Float64bits(toFloat(v))
	case v.CanInt():
		bits, negative = uint64(v.Int()), v.Int() < 0
	default:
		bits = v.Uint()
	}
	encoded := appendUnsigned(b, bits, d.Size())
	if back := d.integer(encoded[len(b):]); !d.float() && (uint64(back) != bits || negative != (d.signed() && back < 0)) {
		return b, fmt.Errorf("cannot hold %v", value)
	}
	return encoded, nil
}

func toFloat(v reflect.Value) float64 { return v.Convert(reflect.TypeFor[float64]()).Float() }
