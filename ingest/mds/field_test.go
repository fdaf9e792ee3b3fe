package mds_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/mds"
)

var tokens = mds.Array{DType: mds.Int16, Shape: []int{1, 2}, Data: []byte{7, 0, 0xfe, 0xff}}

// encodings has a value for each encoding, its bytes as the format defines them, and what it reads back as.
var encodings = []struct {
	encoding string
	value    any
	stored   string
	want     any
}{
	{"int", -2, "\xfe\xff\xff\xff\xff\xff\xff\xff", int64(-2)},
	{"int8", -128, "\x80", int64(-128)},
	{"uint16", 65535, "\xff\xff", int64(65535)},
	{"int32", uint8(3), "\x03\x00\x00\x00", int64(3)},
	{"uint64", uint64(math.MaxUint64), "\xff\xff\xff\xff\xff\xff\xff\xff", uint64(math.MaxUint64)},
	{"float16", 0.1, "\x66\x2e", 0.0999755859375},
	{"float16", 2049, "\x00\x68", 2048.0}, // a tie
	{"float16", -1e6, "\x00\xfc", math.Inf(-1)},
	{"float32", 0.25, "\x00\x00\x80\x3e", 0.25},
	{"float64", 2, "\x00\x00\x00\x00\x00\x00\x00\x40", 2.0},
	{"str_int", "-123456789012345678901", "-123456789012345678901", json.Number("-123456789012345678901")},
	{"str_float", 1.5, "1.5", 1.5},
	{"str_decimal", "1.10", "1.10", json.Number("1.10")},
	{"str", "größe", "größe", "größe"},
	{"jpeg:90", []byte{1}, "\x01", []byte{1}},
	{"json", map[string]any{"a": []int{1}}, `{"a":[1]}`, json.RawMessage(`{"a":[1]}`)},
	{"ndarray", tokens, "\x11\x08\x01\x02\x07\x00\xfe\xff", tokens},
	{"ndarray:int16", tokens, "\x08\x01\x02\x07\x00\xfe\xff", tokens},
	{"ndarray:int16:1,2", tokens, "\x07\x00\xfe\xff", tokens},
	{
		"ndarray:uint8",
		mds.Array{DType: mds.Uint8, Shape: []int{256}, Data: make([]byte, 256)},
		"\x05\x00\x01" + strings.Repeat("\x00", 256),
		mds.Array{DType: mds.Uint8, Shape: []int{256}, Data: make([]byte, 256)},
	},
	{
		"pil",
		mds.Pixels{Width: 2, Height: 1, Mode: "L", Data: []byte{8, 9}},
		"\x02\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00L\x08\x09",
		mds.Pixels{Width: 2, Height: 1, Mode: "L", Data: []byte{8, 9}},
	},
}

func field(t *testing.T, encoding string, value any) mds.Field {
	t.Helper()
	fsys := write(t, []mds.Column{{Name: "x", Encoding: encoding}}, mds.WriterOptions{}, []any{value})
	return formattest.Values(t, open(fsys))[0].Field("x")
}

func TestEveryEncoding(t *testing.T) {
	for _, test := range encodings {
		f := field(t, test.encoding, test.value)
		if stored := formattest.Must(f.Bytes()); string(stored) != test.stored {
			t.Errorf("%s: %v is stored as %q, want %q", test.encoding, test.value, stored, test.stored)
		}
		if got, err := f.Value(); err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %#v, %v; want %#v", test.encoding, got, err, test.want)
		}
	}
	if got, err := tokens.AppendInt64s(nil); err != nil || !slices.Equal(got, []int64{7, -2}) || tokens.At(1) != int64(-2) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestEveryHalfSurvivesAWrite(t *testing.T) {
	halves := mds.Array{DType: mds.Float16}
	for h := range 1 << 16 {
		halves.Data = append(halves.Data, byte(h), byte(h>>8))
	}
	var samples [][]any
	for _, x := range halves.AppendFloat64s(nil) {
		samples = append(samples, []any{x})
	}
	for h, sample := range formattest.Values(t, open(write(t, []mds.Column{{Name: "x", Encoding: "float16"}}, mds.WriterOptions{}, samples...))) {
		f, isNaN := sample.Field("x"), h&0x7fff > 0x7c00
		if got := formattest.Must(f.Bytes()); isNaN != math.IsNaN(formattest.Must(f.Float64())) || (!isNaN && !bytes.Equal(got, halves.Data[2*h:][:2])) {
			t.Fatalf("%#04x came back as % x", h, got)
		}
	}
}

func TestImages(t *testing.T) {
	pixel := func(mode string, data ...byte) mds.Pixels {
		return mds.Pixels{Width: 1, Height: 1, Mode: mode, Data: data}
	}
	array := func(shape []int, data ...byte) mds.Array {
		return mds.Array{DType: mds.Uint8, Shape: shape, Data: data}
	}
	for _, test := range []struct {
		encoding string
		value    any
		want     string
	}{
		{"png", []byte{1, 2}, "0x0 [1 2]"},
		{"pil", pixel("RGB", 1, 2, 3), "1x1 [1 2 3]"},
		{"pil", pixel("RGBA", 1, 2, 3, 0), "1x1 [1 2 3]"},
		{"pil", pixel("LA", 7, 0), "1x1 [7 7 7]"},
		{"pil", pixel("I;16", 1, 200), "1x1 [200 200 200]"},
		{"pil", pixel("CMYK", 255, 0, 0, 0), "1x1 [0 255 255]"},
		{"pil", pixel("P", 1), `mode "P" cannot be turned into RGB`},
		{"ndarray", array([]int{1, 2, 3}, 1, 2, 3, 4, 5, 6), "2x1 [1 2 3 4 5 6]"},
		{"ndarray:uint8:2,1", array([]int{2, 1}, 1, 2), "1x2 [1 1 1 2 2 2]"},
		{"ndarray", array([]int{3, 1, 2}, 1, 2, 3, 4, 5, 6), "height by width by 1, 3 or 4"},
		{"str", "a.jpg", "not an image"},
	} {
		image, err := field(t, test.encoding, test.value).Image()
		if got := fmt.Sprintf("%dx%d %v %v", image.Width, image.Height, image.Data, err); !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s, want %s", test.value, got, test.want)
		}
	}
}

func TestTheWrongQuestionIsAnError(t *testing.T) {
	sample := formattest.Values(t, open(os.DirFS("testdata/plain")))[0]
	_, err := sample.Field("lable").Int64()
	formattest.Mentions(t, err, `no column "lable" among ["caption" "image" "label" "weight"]`)
	if !errors.Is(err, mds.ErrNoColumn) {
		t.Errorf("%v is not ErrNoColumn", err)
	}
	_, err = sample.Field("weight").Int64()
	formattest.Mentions(t, err, `column "weight" (float32): not an integer`)
	_, err = sample.Field("label").Text()
	formattest.Mentions(t, err, "not text")
	_, err = field(t, "uint64", uint64(1)<<63).Int64()
	formattest.Mentions(t, err, "does not fit")
}

func TestAPickleIsBytes(t *testing.T) {
	fsys := write(t, []mds.Column{{Name: "x", Encoding: "bytes"}}, mds.WriterOptions{}, []any{[]byte("\x80\x04N.")})
	fsys["index.json"].Data = bytes.Replace(fsys["index.json"].Data, []byte(`["bytes"]`), []byte(`["pkl"]`), 1)
	source := open(fsys)
	got := formattest.Must(formattest.Values(t, source)[0].Field("x").Value())
	if !reflect.DeepEqual(got, []byte("\x80\x04N.")) || source.Columns()[0].Encoding != "pkl" {
		t.Errorf("got %#v from %v", got, source.Columns())
	}
}
