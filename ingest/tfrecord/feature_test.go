package tfrecord_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/tfrecord"
)

// message encodes a length-delimited field.
func message(number protowire.Number, fields ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(fields...))
}

func varint(number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
}

// holding returns an Example with the one feature "x".
func holding(lists ...[]byte) []byte {
	return message(1, message(1, message(1, []byte("x")), message(2, lists...)))
}

func show(f tfrecord.Feature) string {
	var values any
	var err error
	switch f.Kind() {
	case tfrecord.Int64List:
		values, err = f.AppendInt64s(nil)
	case tfrecord.FloatList:
		values, err = f.AppendFloat32s(nil)
	default:
		values, err = f.AppendBytes(nil)
	}
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(f.Kind(), " ", values)
}

var encodings = map[string]struct {
	example []byte
	want    string
}{
	"unpacked integers": {holding(message(3, varint(1, 7), varint(1, math.MaxUint64))), "int64_list [7 -1]"},
	"mixed packing":     {holding(message(3, message(1, []byte{1, 2}), varint(1, 3), message(1, []byte{4}))), "int64_list [1 2 3 4]"},
	"unpacked floats":   {holding(message(2, []byte{0x0d, 0, 0, 0x80, 0x3f, 0x0d, 0, 0, 0, 0x40})), "float_list [1 2]"},
	"an empty list":     {holding(message(2)), "float_list []"},
	"an empty string":   {holding(message(1, message(1))), "bytes_list [[]]"},
	"no list":           {holding(), "none []"},
	"no value":          {message(1, message(1, message(1, []byte("x")))), "none []"},
	"the value first":   {message(1, message(1, message(2, message(3, varint(1, 7))), message(1, []byte("x")))), "int64_list [7]"},
	"a list in pieces":  {holding(message(3, varint(1, 1)), message(3, varint(1, 2))), "int64_list [1 2]"},
	"a list replaced":   {holding(message(3, varint(1, 1)), message(2), message(3, varint(1, 2))), "int64_list [2]"},
	"joined examples":   {slices.Concat(holding(message(3, varint(1, 1))), holding(message(3, varint(1, 2)))), "int64_list [2]"},
	"unknown fields":    {slices.Concat(varint(99, 1), holding(message(9), message(3, varint(2, 5), varint(1, 7))), message(2)), "int64_list [7]"},
	"a broken integer":  {holding(message(3, message(1, []byte{0x80}))), `tfrecord: feature "x" has a broken integer: not a tf.train.Example`},
	"a broken float":    {holding(message(2, message(1, []byte{1}))), `tfrecord: feature "x" has a broken float: not a tf.train.Example`},
	"a broken list":     {holding(message(1, []byte{0x0a, 5})), `tfrecord: feature "x" has a broken list: not a tf.train.Example`},
	"cut short":         {holding(message(3, varint(1, 7)))[:9], "tfrecord: not a tf.train.Example"},
}

func TestEveryEncodingOfAFeature(t *testing.T) {
	for name, test := range encodings {
		if got := show(tfrecord.Example(test.example).Feature("x")); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestTheWrongQuestionIsAnError(t *testing.T) {
	var b tfrecord.Builder
	b.Int64s("label", 1, 2)
	b.Bytes("image")
	example := b.Example()

	_, err := example.Feature("lable").Int64()
	formattest.Mentions(t, err, `no feature "lable" among ["label" "image"]`)
	if !errors.Is(err, tfrecord.ErrNoFeature) {
		t.Errorf("%v is not ErrNoFeature", err)
	}
	_, err = example.Feature("label").Int64()
	formattest.Mentions(t, err, `"label" has 2 values`)
	_, err = example.Feature("image").Bytes()
	formattest.Mentions(t, err, `"image" has 0 values`)
	_, err = example.Feature("label").Float32()
	formattest.Mentions(t, err, "of kind int64_list, not float_list")
}

func TestBuiltExamplesReadBack(t *testing.T) {
	var b tfrecord.Builder
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Repeat("n", rapid.IntRange(0, 200).Draw(t, "name"))
		texts := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 300)).Draw(t, "texts")
		ints, floats := rapid.SliceOf(rapid.Int64()).Draw(t, "ints"), rapid.SliceOf(rapid.Float32()).Draw(t, "floats")
		b.Reset()
		b.Bytes(name, texts...)
		b.Int64s("i", ints...)
		b.Float32s("f", floats...)
		var got []string
		for name, feature := range b.Example().Features() {
			got = append(got, string(name), show(feature))
		}
		want := []string{name, fmt.Sprint("bytes_list ", texts), "i", fmt.Sprint("int64_list ", ints), "f", fmt.Sprint("float_list ", floats)}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// agree checks the quick way to one value against the way to a list.
func agree[T any](t *testing.T, one func() (T, error), list func([]T) ([]T, error)) {
	t.Helper()
	value, err := one()
	values, listErr := list(nil)
	if (err == nil) != (listErr == nil && len(values) == 1) || (err == nil && fmt.Sprint(value) != fmt.Sprint(values[0])) {
		t.Errorf("got %v, %v for the list %v, %v", value, err, values, listErr)
	}
}

func FuzzExample(f *testing.F) {
	for _, test := range encodings {
		f.Add(test.example)
	}
	f.Add([]byte(smallExamples(300)[299]))
	f.Fuzz(func(t *testing.T, payload []byte) {
		example, last := tfrecord.Example(payload), map[string]string{}
		for name, feature := range example.Features() {
			if feature.Err() != nil {
				return
			}
			last[string(name)] = show(feature)
			agree(t, feature.Bytes, feature.AppendBytes)
			agree(t, feature.Int64, feature.AppendInt64s)
			agree(t, feature.Float32, feature.AppendFloat32s)
		}
		for name, want := range last {
			if got := show(example.Feature(name)); got != want {
				t.Errorf("%q is %s by name, and %s in turn", name, got, want)
			}
		}
	})
}
