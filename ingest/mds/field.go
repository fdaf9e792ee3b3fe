package mds

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// A Field is a sample's value for one column, or the reason why there is none. Its methods fail if the column's
// encoding does not hold what they return.
type Field struct {
	column *column
	data   []byte
	err    error
}

// Bytes returns the value as stored, whatever its encoding: the text of "str" and "json", the file of "jpeg" and "png".
func (f Field) Bytes() ([]byte, error) { return f.data, f.check() }

func (f Field) check() error {
	if f.column == nil && f.err == nil {
		return errors.New("mds: the field is of no sample")
	}
	return f.err
}

func (f Field) errorf(format string, args ...any) error {
	return fmt.Errorf("mds: column %q (%s): %w", f.column.Name, f.column.Encoding, fmt.Errorf(format, args...))
}

// Text returns the value of a "str" column.
func (f Field) Text() (string, error) {
	if err := f.check(); err != nil {
		return "", err
	}
	if f.column.family != "str" {
		return "", f.errorf("not text")
	}
	return string(f.data), nil
}

// number reports whether the value is one binary number.
func (f Field) number() bool {
	return f.column.family == string(f.column.dtype) && len(f.data) == f.column.dtype.Size() && len(f.data) > 0
}

// Int64 returns the value of a column of integers, of any width, or of "str_int".
func (f Field) Int64() (int64, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	switch dtype := f.column.dtype; {
	case f.number() && !dtype.float():
		n := dtype.integer(f.data)
		if dtype == Uint64 && n < 0 {
			return 0, f.errorf("%d does not fit an int64", uint64(n))
		}
		return n, nil
	case f.column.family == "str_int":
		n, err := strconv.ParseInt(string(f.data), 10, 64)
		if err != nil {
			return 0, f.errorf("%w", err)
		}
		return n, nil
	default:
		return 0, f.errorf("not an integer")
	}
}

// Float64 returns the value of a column of numbers of any kind.
func (f Field) Float64() (float64, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	switch family := f.column.family; {
	case f.number():
		return f.column.dtype.real(f.data), nil
	case family == "str_int" || family == "str_float" || family == "str_decimal":
		x, err := strconv.ParseFloat(string(f.data), 64)
		if err != nil && !math.IsInf(x, 0) {
			return 0, f.errorf("%w", err)
		}
		return x, nil
	default:
		return 0, f.errorf("not a number")
	}
}

// Value returns the value in the Go type that suits its encoding: int64 (uint64 for "uint64"), float64, [json.Number]
// for "str_int" and "str_decimal", string, [json.RawMessage], [Array], [Pixels] for "pil", and []byte for all else.
func (f Field) Value() (any, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	switch f.column.family {
	case "str":
		return f.Text()
	case "str_int", "str_decimal":
		return json.Number(f.data), nil
	case "str_float":
		return f.Float64()
	case "json":
		return json.RawMessage(f.data), nil
	case "ndarray":
		return f.Array()
	case "pil":
		return f.Pixels()
	}
	if f.number() {
		return f.column.dtype.value(f.data), nil
	}
	return f.data, nil
}
