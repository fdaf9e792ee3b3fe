package parquet_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"testing"
	"testing/fstest"

	parquetgo "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/parquet"
)

func splitFooter(data []byte) (pages, footer []byte) {
	end := len(data) - 8
	start := end - int(binary.LittleEndian.Uint32(data[end:]))
	return data[:start], data[start:end]
}

func joinFooter(pages, footer []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(slices.Concat(pages, footer), uint32(len(footer))), "PAR1"...)
}

// rewrite decodes the Thrift struct at the start of data, and returns it edited, and what follows it.
func rewrite[T any](t *testing.T, data []byte, edit func(*T)) (edited, rest []byte) {
	t.Helper()
	var v T
	r := new(thrift.CompactProtocol).NewReaderFromBytes(data)
	if err := thrift.NewDecoder(r).Decode(&v); err != nil {
		t.Fatal(err)
	}
	edit(&v)
	edited, err := thrift.Marshal(new(thrift.CompactProtocol), &v)
	if err != nil {
		t.Fatal(err)
	}
	return edited, data[r.BytesRead():]
}

func editFooter(t *testing.T, data []byte, edit func(*format.FileMetaData)) []byte {
	t.Helper()
	pages, footer := splitFooter(data)
	footer, _ = rewrite(t, footer, edit)
	return joinFooter(pages, footer)
}

func editChunk(t *testing.T, data []byte, edit func(*format.ColumnMetaData)) []byte {
	t.Helper()
	return editFooter(t, data, func(m *format.FileMetaData) { edit(&m.RowGroups[0].Columns[0].MetaData) })
}

// editPage changes the first page's header, in a file of one column.
func editPage(t *testing.T, data []byte, edit func(*format.PageHeader)) []byte {
	t.Helper()
	header, rest := rewrite(t, data[4:], edit)
	return slices.Concat(data[:4], header, rest)
}

func count(n int) []numbered {
	rows := make([]numbered, n)
	for i := range rows {
		rows[i].ID = int64(i)
	}
	return rows
}

func TestErrorsNameTheCause(t *testing.T) {
	good := encode(t, count(100), parquetgo.DataPageVersion(1), parquetgo.Compression(&parquetgo.Zstd))
	pages, _ := splitFooter(good)
	for want, data := range map[string][]byte{
		"it is empty":               nil,
		"cut short":                 good[:len(good)-1],
		"Git LFS pointer":           []byte("version https://git-lfs.github.com/spec/v1\n"),
		`starts with "id,label\n"`:  []byte("id,label\n"),
		"the file is encrypted":     []byte("PARE........PARE"),
		"claims 4294967295 bytes":   append(bytes.Clone(pages), "\xff\xff\xff\xffPAR1"...),
		"nested too deeply":         joinFooter(pages, bytes.Repeat([]byte{0x1c}, 1<<20)),
		"footer: unexpected EOF":    joinFooter(pages, []byte("\x29\xfc\xff\xff\xff\xff\x07")), // two billion fields
		"claims -1 rows":            editFooter(t, good, func(m *format.FileMetaData) { m.RowGroups[0].NumRows = -1 }),
		"fewer rows than its row":   editFooter(t, good, func(m *format.FileMetaData) { m.RowGroups[0].NumRows++ }),
		"more rows than its row":    editFooter(t, good, func(m *format.FileMetaData) { m.RowGroups[0].NumRows-- }),
		"the schema ends too soon":  editFooter(t, good, func(m *format.FileMetaData) { m.Schema[0].NumChildren.V = math.MaxInt32 }),
		`in another file, "../b"`:   editFooter(t, good, func(m *format.FileMetaData) { m.RowGroups[0].Columns[0].FilePath = "../b" }),
		"not inside the file":       editChunk(t, good, func(c *format.ColumnMetaData) { c.TotalCompressedSize = 1 << 50 }),
		"stored as DOUBLE":          editChunk(t, good, func(c *format.ColumnMetaData) { c.Type = format.Double }),
		"LZO compression: unsupp":   editChunk(t, good, func(c *format.ColumnMetaData) { c.Codec = format.LZO }),
		"LZ4_RAW compression":       editChunk(t, good, func(c *format.ColumnMetaData) { c.Codec = format.Lz4Raw }),
		"over the size limit":       editPage(t, good, func(h *format.PageHeader) { h.UncompressedPageSize = math.MaxInt32 }),
		"stored as 2147483647":      editPage(t, good, func(h *format.PageHeader) { h.CompressedPageSize = math.MaxInt32 }),
		"size that its header":      editPage(t, good, func(h *format.PageHeader) { h.UncompressedPageSize++ }),
		"claims 2147483647 values":  editPage(t, good, func(h *format.PageHeader) { h.DataPageHeader.V.NumValues = math.MaxInt32 }),
		"(42): unsupported":         editPage(t, good, func(h *format.PageHeader) { h.DataPageHeader.V.Encoding = 42 }),
		"dictionary, and there is ": editPage(t, good, func(h *format.PageHeader) { h.DataPageHeader.V.Encoding = format.RLEDictionary }),
	} {
		_, err := tryAll[numbered](t, oneFile(data), parquet.Options{})
		wantError(t, err, "a.parquet", want)
	}
}

func TestAFileWithoutAFooterIsLeftToTheSkipPolicy(t *testing.T) {
	good := encode(t, count(100), parquetgo.MaxRowsPerRowGroup(25))
	pages, _ := splitFooter(good)
	fsys := fstest.MapFS{
		"a.parquet": {Data: good[:len(good)/2]}, "b.parquet": {Data: good},
		"c.parquet": {}, "d.parquet": {Data: joinFooter(pages, []byte("\xff\xff"))},
	}
	if columns, err := parquet.Columns(t.Context(), fsys, parquet.Options{}); len(columns) != 1 {
		t.Errorf("got %v, %v", columns, err)
	}
	_, err := tryAll[numbered](t, fsys, parquet.Options{})
	wantError(t, err, "a.parquet: record 0 and all after it are lost", "cut short")

	for _, ranks := range []int{1, 3} {
		var lost []string
		drop := ingest.Drop{Count: 3, Report: func(err error) {
			if part, ok := errors.AsType[*ingest.PartError](err); ok {
				lost = append(lost, part.Part)
			}
		}}
		rows, source := 0, open[numbered](t, fsys, parquet.Options{})
		for rank := range ranks {
			opts := ingest.Options{Shuffle: true, Rank: rank, Ranks: ranks, Drop: drop}
			rows += formattest.Epochs(t, source, opts, func(row numbered) (numbered, error) { return row, nil })()
		}
		if slices.Sort(lost); rows != 100 || !slices.Equal(lost, []string{"a.parquet", "c.parquet", "d.parquet"}) {
			t.Errorf("%d ranks got %d rows, and lost %q", ranks, rows, lost)
		}
	}
}

// Ranks whose listings differed would repeat and lose records.
func TestAFailedReadOfAFooterIsNoDamage(t *testing.T) {
	fsys := ingesttest.FaultyFS(numberedFiles(t, "a.parquet", "b.parquet"), ingesttest.Fault{Path: "b.parquet", Offset: 3})
	_, err := parquet.Open[numbered](t.Context(), fsys, parquet.Options{})
	wantError(t, err, "b.parquet")
}

func TestRowsWithoutColumns(t *testing.T) {
	data := editFooter(t, encode(t, count(2)), func(m *format.FileMetaData) {
		m.Schema, m.Schema[0].NumChildren.V, m.RowGroups[0].Columns = m.Schema[:1], 0, m.RowGroups[0].Columns[:0]
	})
	if got := jsonLines(t, oneFile(data), parquet.Options{}); !slices.Equal(got, []string{"{}", "{}"}) {
		t.Errorf("got %v", got)
	}
}

// Early versions of parquet-mr left the header of the dictionary out of a chunk's size.
func TestAChunkLongerThanTheFooterSays(t *testing.T) {
	rows := count(100)
	data := encode(t, rows, parquetgo.DefaultEncodingFor(parquetgo.Int64, &parquetgo.RLEDictionary))
	for _, missing := range []int64{15, 100, 500} {
		short := editChunk(t, data, func(c *format.ColumnMetaData) { c.TotalCompressedSize -= missing })
		if got := readAll[numbered](t, oneFile(short), parquet.Options{}); !slices.Equal(got, rows) {
			t.Errorf("got %v", got)
		}
	}
}

func TestABadChecksumLosesItsRowGroupFromThatPageOn(t *testing.T) {
	rows := photos(384, 12_000)
	for _, codec := range []parquetgo.WriterOption{parquetgo.Compression(&parquetgo.Snappy), parquetgo.Compression(&parquetgo.Uncompressed)} {
		// The writer looks at a page's size every 64 rows.
		data := encode(t, rows, codec, parquetgo.MaxRowsPerRowGroup(192), parquetgo.PageBufferSize(1))
		data[bytes.Index(data, rows[100].Image[1000:1032])] ^= 1
		for where, fsys := range mounts(onDisk(t, data)) {
			var got int
			var lost []int64
			for _, err := range ingest.Records(t.Context(), open[photo](t, fsys, parquet.Options{})) {
				if part, ok := errors.AsType[*ingest.PartError](err); ok && errors.Is(err, parquet.ErrChecksum) {
					wantError(t, err, "a.parquet#0", `column "image": page at byte `)
					lost = append(lost, part.Index)
				} else if got++; err != nil {
					t.Fatal(err)
				}
			}
			if got != 64+192 || !slices.Equal(lost, []int64{64}) {
				t.Errorf("%s: got %d rows, and losses from %v", where, got, lost)
			}
		}
	}
}

// FuzzRead wants any bytes read or refused, within a small limit, with no panic and no hang.
func FuzzRead(f *testing.F) {
	names, err := fs.Glob(fixtures, "*.parquet")
	if err != nil {
		f.Fatal(err)
	}
	for _, name := range names {
		data, err := os.ReadFile("testdata/encodings/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data, uint8(0))
	}
	f.Add(encode(f, count(9)), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, from uint8) {
		fuzzRead[parquet.Row](t, data, from)
		fuzzRead[struct {
			Tokens []int64
			Points []point
			Places map[int32][]point
			Blob   []byte
		}](t, data, from)
	})
}

func fuzzRead[T any](t *testing.T, data []byte, from uint8) {
	t.Helper()
	src, err := parquet.Open[T](t.Context(), oneFile(data), parquet.Options{})
	if err != nil {
		return
	}
	for i, part := range src.Parts() {
		const enough = 5000 // a few bytes can hold billions of nulls
		index, lost := int64(from), false
		for _, err := range src.Read(t.Context(), i, index, nil) {
			_, bad := errors.AsType[*ingest.RecordError](err)
			if lost, index = err != nil && !bad, index+1; index > enough {
				return
			}
		}
		if !lost && index != max(part.Records, int64(from)) {
			t.Fatalf("part %d ended at %d of %d records", i, index, part.Records)
		}
	}
}
