package tfrecord

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrNoFeature reports that an Example lacks the feature that was asked for.
var ErrNoFeature = errors.New("no feature")

// A Kind is the type of a feature's values.
type Kind uint8

// The kinds. A feature of kind None is an empty list of any kind, unless it has an [Feature.Err].
const (
	None Kind = iota
	BytesList
	FloatList
	Int64List
)

func (k Kind) String() string {
	if k > Int64List {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return [...]string{"none", "bytes_list", "float_list", "int64_list"}[k]
}

// A Feature is a list of values in an [Example], or the reason why there is none. It points into the Example.
type Feature struct {
	lists []byte // the fields of the Feature message; if state is missing, the whole Example
	key   []byte // the name as stored, or
	asked string // as asked for
	kind  Kind
	state state
}

type state uint8

const (
	present state = iota
	missing
	malformed
)

// parseFeature finds the kind of a Feature message, and where its lists start. A list of another kind replaces those
// before it, and one of the same kind extends them.
func parseFeature(message []byte) (kind Kind, lists []byte, _ state) {
	for kind := BytesList; kind <= Int64List; kind++ {
		if short(message, protowire.Number(kind)) == len(message) {
			return kind, message, present
		}
	}
	for len(message) > 0 {
		number, wire, _, rest := splitField(message)
		if number == 0 {
			return None, nil, malformed
		}
		if wire == protowire.BytesType && number <= protowire.Number(Int64List) && Kind(number) != kind {
			kind, lists = Kind(number), message
		}
		message = rest
	}
	return kind, lists, present
}

// Kind returns the type of the values. It is [None] for a feature that is missing, and costs nothing to ask.
func (f Feature) Kind() Kind { return f.kind }

// Err returns an error that wraps [ErrNoFeature], and lists the features that there are, or [ErrMalformed]; or nil.
func (f Feature) Err() error {
	switch f.state {
	case missing:
		return fmt.Errorf("tfrecord: %w %q among %s", ErrNoFeature, f.asked, Example(f.lists).names())
	case malformed:
		return fmt.Errorf("tfrecord: %w", ErrMalformed)
	default:
		return nil
	}
}

// Bytes returns the value of a list of exactly one byte string.
func (f Feature) Bytes() ([]byte, error) {
	if run, ok := shortRun(f.lists, f.kind, BytesList); ok {
		return run, nil
	}
	var room [1][]byte
	values, err := f.AppendBytes(room[:0])
	return only(&f, values, err)
}

// Int64 returns the value of a list of exactly one integer.
func (f Feature) Int64() (int64, error) {
	if run, ok := shortRun(f.lists, f.kind, Int64List); ok {
		if value, n := protowire.ConsumeVarint(run); n == len(run) {
			return int64(value), nil
		}
	}
	var room [1]int64
	values, err := f.AppendInt64s(room[:0])
	return only(&f, values, err)
}

// Float32 returns the value of a list of exactly one float.
func (f Feature) Float32() (float32, error) {
	if run, ok := shortRun(f.lists, f.kind, FloatList); ok && len(run) == 4 {
		return math.Float32frombits(binary.LittleEndian.Uint32(run)), nil
	}
	var room [1]float32
	values, err := f.AppendFloat32s(room[:0])
	return only(&f, values, err)
}

// shortRun is the quick way to a small value: it returns the one run of one short list of the kind wanted.
func shortRun(lists []byte, kind, want Kind) ([]byte, bool) {
	if kind != want || short(lists, protowire.Number(want)) != len(lists) || short(lists[2:], onlyField) != len(lists)-2 {
		return nil, false
	}
	return lists[4:len(lists):len(lists)], true
}

func only[T any](f *Feature, values []T, err error) (T, error) {
	if len(values) == 1 && err == nil {
		return values[0], nil
	}
	if err == nil {
		err = f.errorf("has %d values, not one", len(values))
	}
	var zero T
	return zero, err
}

// AppendBytes appends the values of a list of byte strings to dst. They point into the Example.
func (f Feature) AppendBytes(dst [][]byte) ([][]byte, error) {
	runs := f.runs(BytesList, protowire.BytesType)
	for run, ok := runs.next(); ok; run, ok = runs.next() {
		dst = append(dst, run)
	}
	return dst, runs.err(&f)
}

// AppendInt64s appends the values of a list of integers to dst.
func (f Feature) AppendInt64s(dst []int64) ([]int64, error) {
	runs := f.runs(Int64List, protowire.VarintType)
	for run, ok := runs.next(); ok; run, ok = runs.next() {
		for len(run) > 0 {
			value, n := protowire.ConsumeVarint(run)
			if n < 0 {
				return dst, f.errorf("has a broken integer: %w", ErrMalformed)
			}
			dst, run = append(dst, int64(value)), run[n:]
		}
	}
	return dst, runs.err(&f)
}

// AppendFloat32s appends the values of a list of floats to dst.
func (f Feature) AppendFloat32s(dst []float32) ([]float32, error) {
	runs := f.runs(FloatList, protowire.Fixed32Type)
	for run, ok := runs.next(); ok; run, ok = runs.next() {
		if len(run)%4 != 0 {
			return dst, f.errorf("has a broken float: %w", ErrMalformed)
		}
		for ; len(run) > 0; run = run[4:] {
			dst = append(dst, math.Float32frombits(binary.LittleEndian.Uint32(run)))
		}
	}
	return dst, runs.err(&f)
}

func (f *Feature) errorf(format string, args ...any) error {
	return fmt.Errorf("tfrecord: feature %q %w", f.asked+string(f.key), fmt.Errorf(format, args...))
}

// runs steps through the encoded values of a feature. A run is one byte string, one number, or many packed numbers.
type runs struct {
	scanner     // for its field method
	lists, list []byte
	want        Kind
	unpacked    protowire.Type
}

func (f *Feature) runs(want Kind, unpacked protowire.Type) runs {
	r := runs{want: want, unpacked: unpacked}
	if f.kind == want {
		r.lists = f.lists
	}
	return r
}

func (r *runs) next() ([]byte, bool) {
	for !r.malformed && len(r.list)+len(r.lists) > 0 {
		if len(r.list) == 0 {
			if number, body := r.field(&r.lists); number == protowire.Number(r.want) {
				r.list = body
			}
			continue
		}
		number, kind, body, rest := splitField(r.list)
		r.list, r.malformed = rest, number == 0
		if number == onlyField && (kind == protowire.BytesType || kind == r.unpacked) {
			return body, true
		}
	}
	return nil, false
}

func (r *runs) err(f *Feature) error {
	switch {
	case f.state != present:
		return f.Err()
	case r.malformed:
		return f.errorf("has a broken list: %w", ErrMalformed)
	case f.kind != r.want && f.kind != None:
		return f.errorf("is of kind %v, not %v", f.kind, r.want)
	default:
		return nil
	}
}
