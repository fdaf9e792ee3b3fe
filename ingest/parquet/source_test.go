package parquet_test

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/parquet"
)

func TestItIsASource(t *testing.T) {
	rows := photos(40, 12_000)
	data := encode(t, rows, parquetgo.Compression(&parquetgo.Snappy), parquetgo.MaxRowsPerRowGroup(15))
	for _, fsys := range mounts(onDisk(t, data)) {
		ingesttest.TestSource(t, open[photo](t, fsys, parquet.Options{}), rows)
	}

	opts := parquet.Options{Path: "*-pages.parquet", Columns: []string{"id", "blob", "tokens", "places"}}
	ingesttest.TestSource(t, open[parquet.Row](t, fixtures, opts), readAll[parquet.Row](t, fixtures, opts))
}

func TestReadingFromAnyRowOfAnyEncoding(t *testing.T) {
	describe := func(src *parquet.Source[parquet.Row], part int, from int64) (rows []string) {
		for record, err := range src.Read(t.Context(), part, from, nil) {
			rows = append(rows, fmt.Sprint(record, err))
		}
		return rows
	}
	src := open[parquet.Row](t, fixtures, parquet.Options{})
	for i, part := range src.Parts() {
		all := describe(src, i, 0)
		for from := int64(1); from <= part.Records; from += 1 + from/4 {
			if !slices.Equal(describe(src, i, from), all[from:]) {
				t.Errorf("%s differs when read from row %d", part.Name, from)
			}
		}
	}
}

type document struct {
	ID     int64      `parquet:"id"`
	Title  *string    `parquet:"title,optional"`
	Tokens []int32    `parquet:"tokens,list"`
	Lines  [][]string `parquet:"lines,list"`
	Marks  []bool     `parquet:"marks"` // a bare repeated field
}

// The sizes straddle those of blocks, of stages and of pages, which the fixtures are too small for.
func TestRowsOfAnySizeSurviveAnyLayout(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rows := make([]document, rapid.SampledFrom([]int{1, 7, 300, 1100}).Draw(rt, "rows"))
		lengths := rapid.SliceOfN(rapid.IntRange(0, 12), 1, 5).Draw(rt, "lengths")
		long := rapid.IntRange(0, len(rows)).Draw(rt, "long")
		for i := range rows {
			n := lengths[i%len(lengths)]
			rows[i] = document{ID: int64(i * i), Lines: [][]string{}, Marks: slices.Repeat([]bool{i%3 == 0}, n%3)}
			for j := range n % 4 {
				rows[i].Title = new(fmt.Sprint("title ", i/9))
				rows[i].Lines = append(rows[i].Lines, slices.Repeat([]string{fmt.Sprint(i)}, j))
			}
			if i == long {
				n = 9000
			}
			rows[i].Tokens = make([]int32, n)
			for j := range n {
				rows[i].Tokens[j] = int32(i - j)
			}
		}
		integers := []encoding.Encoding{&parquetgo.Plain, &parquetgo.RLEDictionary, &parquetgo.DeltaBinaryPacked}
		text := []encoding.Encoding{&parquetgo.Plain, &parquetgo.RLEDictionary, &parquetgo.DeltaLengthByteArray, &parquetgo.DeltaByteArray}
		data := encode(t, rows,
			parquetgo.Compression(rapid.SampledFrom([]compress.Codec{&parquetgo.Uncompressed, &parquetgo.Snappy}).Draw(rt, "codec")),
			parquetgo.DefaultEncodingFor(parquetgo.Int32, rapid.SampledFrom(integers).Draw(rt, "integers")),
			parquetgo.DefaultEncodingFor(parquetgo.ByteArray, rapid.SampledFrom(text).Draw(rt, "text")),
			parquetgo.DataPageVersion(rapid.IntRange(1, 2).Draw(rt, "version")),
			parquetgo.PageBufferSize(rapid.SampledFrom([]int{1, 3000, 1 << 18}).Draw(rt, "page")))

		next := rapid.IntRange(0, len(rows)).Draw(rt, "from")
		for record, err := range open[document](t, oneFile(data), parquet.Options{}).Read(t.Context(), 0, int64(next), nil) {
			if err != nil || !reflect.DeepEqual(record.Value, rows[next]) {
				rt.Fatalf("row %d is %v, %v; want %v", next, record.Value, err, rows[next])
			}
			next++
		}
		if next != len(rows) {
			rt.Fatalf("reading ended at row %d", next)
		}
	})
}

func firstSize[T any](t *testing.T, fsys fs.FS, opts parquet.Options) int64 {
	t.Helper()
	for record := range open[T](t, fsys, opts).Read(t.Context(), 0, 0, nil) {
		return record.Size
	}
	return -1
}

// The shuffle window is measured in these sizes, so they must follow the Go type and not the file's.
func TestSizesAreWhatGoHolds(t *testing.T) {
	fsys := oneFile(encode(t, []document{{Tokens: make([]int32, 1000), Lines: [][]string{{"abc", "de"}}}}))
	got := []int64{
		firstSize[struct{ ID int64 }](t, fsys, parquet.Options{}),
		firstSize[struct{ Tokens []int32 }](t, fsys, parquet.Options{}),
		firstSize[struct{ Tokens []int64 }](t, fsys, parquet.Options{}),
		firstSize[struct{ Lines [][]string }](t, fsys, parquet.Options{}),
		firstSize[parquet.Row](t, fsys, parquet.Options{Columns: []string{"tokens"}}),
	}
	if want := []int64{0, 4000, 8000, 2*16 + 5, 32 + 24 + 1000*(16+8)}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFailedReadEndsThePartAndClosesItsFile(t *testing.T) {
	files := oneFile(encode(t, photos(20, 20_000)))
	switched := &narrowFS{files, func(f fs.File) fs.File { return f }}
	src := open[photo](t, switched, parquet.Options{})
	faulty := ingesttest.FaultyFS(files, ingesttest.Fault{Offset: 1000})
	switched.FS = faulty
	var errs []error
	for _, err := range src.Read(t.Context(), 0, 0, nil) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !errors.Is(errs[0], ingesttest.ErrInjected) || faulty.OpenFiles() != 0 {
		t.Errorf("got %v, with %d files open", errs, faulty.OpenFiles())
	}
}

func TestTheLoadersLimitCoversPagesValuesAndRows(t *testing.T) {
	load := func(fsys fs.FS) error {
		loader, err := ingest.NewLoader(open[parquet.Row](t, fsys, parquet.Options{}), ingest.Slices[parquet.Row](),
			ingest.Options{BatchSize: 1, MaxRecord: 100_000})
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range loader.Epoch(t.Context(), 0) {
			if err != nil {
				return err
			}
		}
		return nil
	}
	zstd := parquetgo.Compression(&parquetgo.Zstd)
	for what, data := range map[string][]byte{
		"a page":  encode(t, make([]numbered, 20_000), zstd),
		"a value": encode(t, photos(1, 300_000)),
		"a row":   encode(t, []document{{Marks: make([]bool, 100_000)}}, zstd),
	} {
		for where, fsys := range mounts(onDisk(t, data)) {
			if err := load(fsys); !errors.Is(err, ingest.ErrTooLarge) {
				t.Errorf("%s, %s: got %v", what, where, err)
			}
		}
	}
}
