package mds_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/mds"
)

func TestWritesTheVeryFilesThatMosaicWrites(t *testing.T) {
	for dir, shardSize := range map[string]int64{"testdata/plain": 1200, "testdata/pil": 0} {
		source := open(os.DirFS(dir))
		var samples [][]any
		for _, sample := range formattest.Values(t, source) {
			var values []any
			for _, field := range sample.Fields() {
				values = append(values, formattest.Must(field.Value()))
			}
			samples = append(samples, values)
		}
		got := write(t, source.Columns(), mds.WriterOptions{ShardSize: shardSize}, samples...)
		for name, want := range load(dir, "") {
			if got[name] == nil || !bytes.Equal(got[name].Data, want.Data) {
				t.Errorf("%s/%s differs", dir, name)
			}
		}
	}
}

func TestZstdShardsStateTheirSize(t *testing.T) {
	var header zstd.Header
	formattest.Check(header.Decode(shardOf(numbered(t, mds.WriterOptions{Compression: mds.Zstd}, 3<<20)).Data))
	if !header.HasFCS || header.FrameContentSize < 3<<20 || !header.HasCheckSum {
		t.Errorf("got %+v", header)
	}
}

func TestAValueThatDoesNotFitIsRefusedAndLeavesNoTrace(t *testing.T) {
	for _, test := range []struct {
		encoding  string
		good, bad any
		want      string
	}{
		{"uint8", 255, 256, "cannot hold 256"},
		{"uint64", 0, -1, "cannot hold -1"},
		{"int", 0, uint64(math.MaxInt64 + 1), "cannot hold 9223372036854775808"},
		{"int8", -128, -129, "cannot hold -129"},
		{"int", 1, 1.5, "type float64"},
		{"float32", 1, nil, "type <nil>"},
		{"str", "", "\xff", "not UTF-8"},
		{"bytes", []byte{}, "text", "type string"},
		{"str_int", 1, "1.5", `cannot hold "1.5"`},
		{"json", nil, math.NaN(), "NaN"},
		{"ndarray", tokens, mds.Array{DType: mds.Int16, Shape: []int{3}, Data: tokens.Data}, "4 bytes are not an array"},
		{"ndarray:int16:1,2", tokens, mds.Array{DType: mds.Int16, Shape: []int{2}, Data: tokens.Data}, "of shape [2]"},
		{"pil", mds.Pixels{Width: 1, Height: 1, Mode: "L", Data: []byte{0}}, mds.Pixels{Width: 1, Height: 1, Mode: "RGB"}, "0 bytes are not"},
	} {
		dir := t.TempDir()
		w := formattest.Must(mds.Create(dir, []mds.Column{{Name: "x", Encoding: test.encoding}, {Name: "id", Encoding: "int"}}, mds.WriterOptions{}))
		formattest.Check(w.Write(test.good, 0))
		formattest.Mentions(t, w.Write(test.bad, 1), `column "x"`, test.want)
		formattest.Mentions(t, w.Write(test.good), "1 values for 2 columns")
		formattest.Check(errors.Join(w.Write(test.good, 2), w.Close()))
		if got := ids(formattest.Values(t, open(os.DirFS(dir)))); got != "02" {
			t.Errorf("%s: got the samples %s", test.encoding, got)
		}
	}
}

func TestCreateRefuses(t *testing.T) {
	x := mds.Column{Name: "x", Encoding: "int"}
	for want, columns := range map[string][]mds.Column{
		"needs a column": nil, "twice": {x, x}, `encoding "pkl"`: {{Name: "x", Encoding: "pkl"}},
		"malformed": {{Name: "x", Encoding: "ndarray:bool"}},
	} {
		_, err := mds.Create(t.TempDir(), columns, mds.WriterOptions{})
		formattest.Mentions(t, err, want)
	}
	for want, opts := range map[string]mds.WriterOptions{"4 GiB": {ShardSize: 4 << 30}, `"br"`: {Compression: "br"}} {
		_, err := mds.Create(t.TempDir(), []mds.Column{x}, opts)
		formattest.Mentions(t, err, want)
	}
	if _, err := mds.Create("testdata/pil", []mds.Column{x}, mds.WriterOptions{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over a dataset gave %v", err)
	}
}
