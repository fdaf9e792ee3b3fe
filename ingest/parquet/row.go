package parquet

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// A Row is a record read by the file's own schema, with its fields in the file's order and then its partitions.
type Row []Field

// A Field is one column of a [Row]. Its value is nil for a null, and otherwise:
//
//	column           value
//	bool             bool
//	integers         int64, but uint64 for a column of that type
//	floats           float64
//	string           string
//	binary           []byte
//	decimal          json.Number
//	date, timestamp  time.Time, in UTC
//	time             time.Duration since midnight
//	list             []any
//	map              [][2]any, the keys and values in the file's order
//	struct           Row
type Field struct {
	Name  string
	Value any
}

// Get returns the value of the field with exactly this name, and whether there is one.
func (r Row) Get(name string) (any, bool) {
	for _, f := range r {
		if f.Name == name {
			return f.Value, true
		}
	}
	return nil, false
}

// MarshalJSON writes the row as an object, in order. Bytes are in base64, a time of day is as "15:04:05.5", and the
// floats that JSON lacks are the strings "NaN", "Infinity" and "-Infinity".
func (r Row) MarshalJSON() ([]byte, error) { return appendJSON(nil, r) }

func appendJSON(out []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case Row:
		return appendEach(out, "{}", v, appendField)
	case []any:
		return appendEach(out, "[]", v, appendJSON)
	case [][2]any:
		return appendEach(out, "[]", v, func(out []byte, pair [2]any) ([]byte, error) { return appendJSON(out, pair[:]) })
	case int64:
		return strconv.AppendInt(out, v, 10), nil
	case time.Time:
		value = v.Format(time.RFC3339Nano) // its own method refuses years after 9999
	case time.Duration:
		value = time.Time{}.Add(v).Format("15:04:05.999999999")
	case float64:
		switch {
		case math.IsNaN(v):
			value = "NaN"
		case math.IsInf(v, 1):
			value = "Infinity"
		case math.IsInf(v, -1):
			value = "-Infinity"
		}
	}
	text, err := json.Marshal(value)
	return append(out, text...), err
}

func appendField(out []byte, f Field) ([]byte, error) {
	out, err := appendJSON(out, f.Name)
	if err != nil {
		return nil, err
	}
	return appendJSON(append(out, ':'), f.Value)
}

func appendEach[T any](out []byte, brackets string, items []T, add func([]byte, T) ([]byte, error)) (_ []byte, err error) {
	out = append(out, brackets[0])
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = add(out, item); err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}
