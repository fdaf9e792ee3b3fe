package parquet_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	parquetgo "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/parquet"
)

type photo struct {
	Image []byte `parquet:"image,optional"`
	Label int64  `parquet:"label"`
}

// photos returns rows that compress as JPEGs do: a common header, then noise. Some are null and some come twice.
func photos(n, size int) []photo {
	source := rand.NewChaCha8([32]byte{1})
	rows, rng := make([]photo, n), rand.New(source)
	for i := range rows {
		switch rows[i].Label = int64(i); i % 37 {
		case 5:
		case 9:
			rows[i].Image = rows[rng.IntN(i)].Image
		default:
			rows[i].Image = make([]byte, size/2+rng.IntN(size))
			_, _ = source.Read(rows[i].Image[200:])
			copy(rows[i].Image, "\xff\xd8\xff\xe0\x00\x10JFIF")
		}
	}
	return rows
}

func layout(codec compress.Codec, enc encoding.Encoding, version, pageSize int) []parquetgo.WriterOption {
	return []parquetgo.WriterOption{
		parquetgo.Compression(codec), parquetgo.DefaultEncodingFor(parquetgo.ByteArray, enc),
		parquetgo.DataPageVersion(version), parquetgo.PageBufferSize(pageSize), parquetgo.SkipPageBounds("image"),
		parquetgo.SkipPageStatistics("image"),
	}
}

func checkPhotos(t *testing.T, fsys fs.FS, from int, want []photo) {
	t.Helper()
	var got []photo
	for record, err := range open[photo](t, fsys, parquet.Options{}).Read(t.Context(), 0, int64(from), nil) {
		if err != nil {
			t.Fatal(err)
		}
		if got = append(got, record.Value); record.Size != int64(len(record.Value.Image)) {
			t.Errorf("a size of %d for %d bytes", record.Size, len(record.Value.Image))
		}
	}
	if want = want[from:]; len(got) != len(want) {
		t.Fatalf("got %d rows from %d, want %d", len(got), from, len(want))
	}
	for i := range got {
		if got[i].Label != want[i].Label || !bytes.Equal(got[i].Image, want[i].Image) {
			t.Fatalf("row %d differs, read from %d", from+i, from)
		}
	}
}

func TestLargeValuesInEveryLayout(t *testing.T) {
	rows := photos(150, 20_000)
	for _, codec := range []compress.Codec{&parquetgo.Uncompressed, &parquetgo.Snappy, &parquetgo.Zstd} {
		for _, enc := range []encoding.Encoding{&parquetgo.Plain, &parquetgo.RLEDictionary, &parquetgo.DeltaLengthByteArray, &parquetgo.DeltaByteArray} {
			for _, version := range []int{1, 2} {
				t.Run(fmt.Sprint(codec, enc, version), func(t *testing.T) {
					for _, fsys := range mounts(onDisk(t, encode(t, rows, layout(codec, enc, version, 1<<20)...))) {
						for _, from := range []int{0, 70, 149} {
							checkPhotos(t, fsys, from, rows)
						}
					}
				})
			}
		}
	}
}

// The page as a whole is hardly compressed, but one stretch of it is a great many Snappy tags.
func TestAPageThatTurnsOutToBeCompressed(t *testing.T) {
	rows := photos(150, 40_000)
	rows[20].Image = nil
	for i := range 40_000 {
		rows[20].Image = fmt.Appendf(rows[20].Image, "<tag>%d", i*7919%1000)
	}
	for _, enc := range []encoding.Encoding{&parquetgo.Plain, &parquetgo.RLEDictionary} {
		for _, fsys := range mounts(onDisk(t, encode(t, rows, layout(&parquetgo.Snappy, enc, 1, 64<<20)...))) {
			checkPhotos(t, fsys, 0, rows)
		}
	}
}

func TestALocalPageOfPhotosIsNeverHeld(t *testing.T) {
	const size = 50_000
	rows := photos(200, size)
	for _, enc := range []encoding.Encoding{&parquetgo.Plain, &parquetgo.RLEDictionary, &parquetgo.DeltaLengthByteArray} {
		src := open[photo](t, os.DirFS(onDisk(t, encode(t, rows, layout(&parquetgo.Snappy, enc, 1, 64<<20)...))), parquet.Options{})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for _, err := range src.Read(t.Context(), 0, 150, nil) {
			if err != nil {
				t.Fatal(err)
			}
			break
		}
		runtime.ReadMemStats(&after)
		if got := after.TotalAlloc - before.TotalAlloc; got > 20*size {
			t.Errorf("%v: one photo of a page of %d bytes took %d", enc, len(rows)*size, got)
		}
	}
}

func TestColumnsWaitForABucketTogether(t *testing.T) {
	data := encode(t, make([]document, 10))
	synctest.Test(t, func(t *testing.T) {
		src := open[document](t, ingesttest.SlowFS(oneFile(data), time.Second), parquet.Options{})
		start := time.Now()
		for _, err := range src.Read(t.Context(), 0, 0, nil) {
			if err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("opening a file and reading five columns took %v", took)
		}
	})
}

func TestABucketIsAskedForLittleAndSeldom(t *testing.T) {
	rows := photos(200, 20_000)
	data := encode(t, rows, layout(&parquetgo.Snappy, &parquetgo.RLEDictionary, 1, 1<<20)...)
	bucket := ingesttest.CountingFS(oneFile(data))
	src := open[photo](t, bucket, parquet.Options{})
	requests, read := bucket.Requests(), bucket.BytesRead()
	for _, err := range src.Read(t.Context(), 0, 0, nil) {
		if err != nil {
			t.Fatal(err)
		}
	}
	if requests, read = bucket.Requests()-requests, bucket.BytesRead()-read; requests != 3 || read != src.Parts()[0].Bytes {
		t.Errorf("opening and reading two columns took %d requests for %d bytes of %d", requests, read, src.Parts()[0].Bytes)
	}

	bucket = ingesttest.CountingFS(oneFile(data))
	if got := readAll[struct{ Label int64 }](t, bucket, parquet.Options{}); len(got) != len(rows) || bucket.BytesRead() > 70<<10 {
		t.Errorf("%d labels took %d bytes", len(got), bucket.BytesRead())
	}
}
