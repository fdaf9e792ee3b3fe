package mds_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/mds"
)

// The folders in testdata were written by Mosaic's MDSWriter.

var compressions = []mds.Compression{"", mds.Zstd, mds.Gzip}

func open(fsys fs.FS) *mds.Source {
	return formattest.Must(mds.Open(context.Background(), fsys, mds.Options{}))
}

// load copies the files of a folder into memory, under a prefix.
func load(dir, prefix string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for _, entry := range formattest.Must(os.ReadDir(dir)) {
		fsys[prefix+entry.Name()] = &fstest.MapFile{Data: formattest.Must(os.ReadFile(path.Join(dir, entry.Name())))}
	}
	return fsys
}

func write(tb testing.TB, columns []mds.Column, opts mds.WriterOptions, samples ...[]any) fstest.MapFS {
	tb.Helper()
	dir := tb.TempDir()
	w := formattest.Must(mds.Create(dir, columns, opts))
	for _, values := range samples {
		formattest.Check(w.Write(values...))
	}
	formattest.Check(w.Close())
	return load(dir, "")
}

// numbered writes samples with an id, and data of the given sizes.
func numbered(tb testing.TB, opts mds.WriterOptions, sizes ...int) fstest.MapFS {
	tb.Helper()
	var samples [][]any
	for i, size := range sizes {
		samples = append(samples, []any{i, bytes.Repeat([]byte{byte(i)}, size)})
	}
	return write(tb, []mds.Column{{Name: "id", Encoding: "int"}, {Name: "data", Encoding: "bytes"}}, opts, samples...)
}

func id(s mds.Sample) (int64, error) { return s.Field("id").Int64() }

func ids(samples []mds.Sample) string {
	var text strings.Builder
	for _, sample := range samples {
		fmt.Fprint(&text, formattest.Must(id(sample)))
	}
	return text.String()
}

func TestPassesTheSuite(t *testing.T) {
	sizes := []int{0, 5, 4000, 5000, 40_000, 1, 150_000, 3, 3}
	for _, compression := range compressions {
		source := open(numbered(t, mds.WriterOptions{Compression: compression, ShardSize: 100_000}, sizes...))
		samples := formattest.Values(t, source)
		if ids(samples) != "012345678" || len(source.Parts()) != 3 {
			t.Fatalf("%q: got %s from %+v", compression, ids(samples), source.Parts())
		}
		for i, sample := range samples {
			if data := formattest.Must(sample.Field("data").Bytes()); !bytes.Equal(data, bytes.Repeat([]byte{byte(i)}, sizes[i])) {
				t.Errorf("%q: sample %d is wrong", compression, i)
			}
		}
		ingesttest.TestSource(t, source, samples)
	}
}

func TestPaths(t *testing.T) {
	fsys := load("testdata/plain", "parts/0/")
	maps.Copy(fsys, load("testdata/zstd", "parts/1/"))
	// Mosaic's reader has unpacked one shard beside its zip, one in its place, and half of a third.
	maps.Copy(fsys, load("testdata/zstd", "cache/"))
	for name, size := range map[string]int{"shard.00000.mds": 1157, "shard.00001.mds": 1089, "shard.00002.mds": 9} {
		fsys["cache/"+name] = &fstest.MapFile{Data: make([]byte, size)}
	}
	delete(fsys, "cache/shard.00001.mds.zstd")
	maps.Copy(fsys, load("testdata/pil", "merged/0/"))
	fsys["merged/index.json"] = &fstest.MapFile{
		Data: bytes.ReplaceAll(fsys["merged/0/index.json"].Data, []byte(`"shard.`), []byte(`"0/shard.`)),
	}
	for pattern, want := range map[string]string{
		"parts":                        "0/0 0/1 0/2 0/3 1/0z 1/1z 1/2z 1/3z",
		"parts/1/*":                    "1/0z 1/1z 1/2z 1/3z",
		"parts/1/index.json":           "1/0z 1/1z 1/2z 1/3z",
		"parts/0/shard.00002.mds":      "0/2",
		"parts/*/shard.0000[13].mds*":  "0/1 0/3 1/1z 1/3z",
		"parts/0/shard.0000{1..2}.mds": "0/1 0/2",
		"cache":                        "cache/0 cache/1 cache/2z cache/3z",
		"merged":                       "merged/0/0",
	} {
		var names []string
		for _, part := range formattest.Must(mds.Open(t.Context(), fsys, mds.Options{Path: pattern})).Parts() {
			names = append(names, strings.NewReplacer("parts/", "", "shard.0000", "", ".mds", "", ".zstd", "z").Replace(part.Name))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

func TestABadIndexFailsOpen(t *testing.T) {
	edit := func(from, to string) func(fstest.MapFS) {
		return func(fsys fstest.MapFS) {
			fsys["index.json"].Data = bytes.ReplaceAll(fsys["index.json"].Data, []byte(from), []byte(to))
		}
	}
	for want, damage := range map[string]func(fstest.MapFS){
		"version 3, where only 2":     edit(`"version": 2`, `"version": 3`),
		`format "json"`:               edit(`"format": "mds"`, `"format": "json"`),
		`compression "br:7" is neith`: edit("zstd:7", "br:7"),
		"differ in length":            edit(`"caption", `, ""),
		"cannot have size 5":          edit("8, 4]", "8, 5]"),
		"is impossible":               edit(`"samples": 14`, `"samples": 4000000000`),
		"not inside":                  edit(`"shard.00000.mds"`, `"../shard.00000.mds"`),
		"listed twice":                edit("shard.00001", "shard.00000"),
		"malformed encoding":          edit(`"bytes", "int"`, `"ndarray:uint8:0", "int"`),
		"index.json: invalid char":    edit(`{"shards"`, `shards`),
		"lists shard.00002.mds.zstd":  func(fsys fstest.MapFS) { delete(fsys, "shard.00002.mds.zstd") },
		"needs the index beside it":   func(fsys fstest.MapFS) { delete(fsys, "index.json") },
		"no shards are listed":        func(fsys fstest.MapFS) { fsys["index.json"].Data = []byte(`{"version": 2}`) },
		"no index.json or shards":     func(fsys fstest.MapFS) { clear(fsys) },
	} {
		fsys := load("testdata/zstd", "")
		damage(fsys)
		_, err := mds.Open(t.Context(), fsys, mds.Options{})
		formattest.Mentions(t, err, want)
	}
}

func shardOf(fsys fstest.MapFS) *fstest.MapFile {
	return fsys[slices.Max(slices.Collect(maps.Keys(fsys)))]
}

func TestEveryCutIsReported(t *testing.T) {
	for _, compression := range compressions {
		fsys := numbered(t, mds.WriterOptions{Compression: compression}, 3, 0, 20)
		for shard := shardOf(fsys); len(shard.Data) > 0; {
			shard.Data = shard.Data[:len(shard.Data)-1]
			got := formattest.Read(t, open(fsys))
			if len(got.Lost) != 1 || len(got.Bad) > 0 || !slices.Contains([]string{"", "0", "01"}, ids(got.Values)) {
				t.Fatalf("%q cut to %d bytes: got %s, %v, %v", compression, len(shard.Data), ids(got.Values), got.Bad, got.Lost)
			}
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for at, want := range map[int]string{
		0: "has 131 samples, and the index 3", 11: "offset of sample 2 is damaged", 19: "bytes, and the index",
	} {
		fsys := numbered(t, mds.WriterOptions{}, 1, 1, 1)
		shardOf(fsys).Data[at] ^= 0x80
		got := formattest.Read(t, open(fsys))
		if len(got.Lost) != 1 || len(got.Values) > 0 {
			t.Fatalf("byte %d: got %+v", at, got)
		}
		formattest.Mentions(t, got.Lost[0], want)
	}

	fsys := numbered(t, mds.WriterOptions{}, 1, 1, 1)
	const sample = 4 + 1 + 8
	data := shardOf(fsys).Data
	data[len(data)-2*sample+3] = 0xff
	if got := formattest.Read(t, open(fsys)); ids(got.Values) != "02" || len(got.Bad) != 1 {
		t.Errorf("a size that claims gigabytes gave %s, %v", ids(got.Values), got.Bad)
	}
}

func TestAnOversizedSampleCostsOnlyItself(t *testing.T) {
	source := open(numbered(t, mds.WriterOptions{}, append(make([]int, 50), 5000, 0)...))
	if n := formattest.Epochs(t, source, ingest.Options{MaxRecord: 100, Drop: ingest.Drop{Count: 1}}, id)(); n != 51 {
		t.Errorf("got %d samples", n)
	}
}

func TestStartingLateSeeks(t *testing.T) {
	fsys := ingesttest.CountingFS(numbered(t, mds.WriterOptions{}, slices.Repeat([]int{1000}, 1000)...))
	for record, err := range open(fsys).Read(t.Context(), 0, 999, nil) {
		if n, idErr := id(record.Value); n != 999 || errors.Join(err, idErr) != nil {
			t.Errorf("got %d, %v, %v", n, err, idErr)
		}
	}
	if n := fsys.BytesRead(); n < 1000 || n > 30_000 {
		t.Errorf("read %d bytes for the last sample of a megabyte", n)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	formattest.NoAllocations(t, open(numbered(t, mds.WriterOptions{}, make([]int, 20_000)...)), id)
}

func BenchmarkSmallSamples(b *testing.B) {
	source := open(numbered(b, mds.WriterOptions{}, slices.Repeat([]int{40}, 1_000_000)...))
	formattest.Benchmark(b, formattest.Epochs(b, source, ingest.Options{BatchSize: 1024}, id))
}

func FuzzRead(f *testing.F) {
	seeds := []fstest.MapFS{load("testdata/pil", ""), numbered(f, mds.WriterOptions{Compression: mds.Zstd}, 1, 2)}
	for _, test := range encodings {
		seeds = append(seeds, write(f, []mds.Column{{Name: "x", Encoding: test.encoding}}, mds.WriterOptions{}, []any{test.value}))
	}
	for _, fsys := range seeds {
		f.Add(fsys["index.json"].Data, shardOf(fsys).Data)
	}
	f.Fuzz(func(t *testing.T, index, shard []byte) {
		fsys := fstest.MapFS{"index.json": {Data: index}, "shard.00000.mds": {Data: shard}, "shard.00000.mds.zstd": {Data: shard}}
		source, err := mds.Open(t.Context(), fsys, mds.Options{})
		if err != nil {
			return
		}
		for _, sample := range formattest.Consistent(t, source) {
			for _, field := range sample.Fields() {
				if image, err := field.Image(); err == nil && image.Width > 0 && len(image.Data) != 3*image.Width*image.Height {
					t.Errorf("%d bytes for %dx%d pixels", len(image.Data), image.Width, image.Height)
				}
				value, _ := field.Value()
				if a, ok := value.(mds.Array); ok && len(a.AppendFloat64s(nil)) != a.Len() {
					t.Errorf("%+v has the wrong number of elements", a)
				}
			}
		}
	})
}
