package ingesttest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/jpeg"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

func TestMemoryPassesTheSuite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := ingesttest.Memory([]string{"a", "bb", "ccc"}, nil, []string{"d"})
		ingesttest.TestSource(t, src, []string{"a", "bb", "ccc", "d"})
		ingesttest.TestSource(t, src.Uncounted(), []string{"a", "bb", "ccc", "d"})
	})
}

// flawed is a source of the bytes 0 to 19, with one flaw.
type flawed string

func (f flawed) Parts() []ingest.Part {
	if f == "miscounts" {
		return []ingest.Part{{Name: "part", Records: 21}}
	}
	return []ingest.Part{{Name: "part", Records: 20}}
}

func (f flawed) Read(_ context.Context, _ int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[[]byte], error] {
	if f == "ignores from" {
		from = 0
	}
	return func(yield func(ingest.Record[[]byte], error) bool) {
		for i := from; i < 20; i++ {
			buf, err := pool.Get(1)
			if err != nil {
				return
			}
			buf.Bytes[0] = byte(i)
			record := ingest.Record[[]byte]{Value: buf.Bytes, Size: 1}
			switch f {
			case "releases early":
				buf.Release()
				buf = nil
			case "sizes vary":
				record.Size += from
			}
			if !yield(record, nil) && f != "goes on" {
				return
			}
			buf.Release()
		}
	}
}

type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Errorf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }

func TestSuiteFindsFlaws(t *testing.T) {
	var want [][]byte
	for i := range byte(20) {
		want = append(want, []byte{i})
	}
	ingesttest.TestSource(t, flawed("none"), want)
	for flaw, message := range map[flawed]string{
		"miscounts":      "listed with 21 records and has 20",
		"ignores from":   "reading from an index",
		"sizes vary":     "reading from an index",
		"goes on":        "goes on after yield returns false",
		"releases early": "released before it was yielded",
	} {
		r := &recorder{TB: t}
		if ingesttest.TestSource(r, flaw, want); !strings.Contains(r.failure, message) {
			t.Errorf("a source that %s gave %q, want %q", flaw, r.failure, message)
		}
	}
}

var digits = fstest.MapFS{"dir/digits": {Data: []byte("0123456789")}, "other": {Data: []byte("abcdefghij")}}

func TestFSIsAFileSystem(t *testing.T) {
	counting := ingesttest.CountingFS(digits)
	if err := fstest.TestFS(counting, "dir/digits", "other"); err != nil {
		t.Error(err)
	}
}

func TestFaultStrikesAtItsOffsetThenHeals(t *testing.T) {
	faulty := ingesttest.FaultyFS(digits, ingesttest.Fault{Path: "dir/*", Offset: 4, Times: 1})
	if data, err := fs.ReadFile(faulty, "other"); err != nil || len(data) != 10 {
		t.Errorf("another file gave %q, %v", data, err)
	}
	if data, err := fs.ReadFile(faulty, "dir/digits"); !errors.Is(err, ingesttest.ErrInjected) || string(data) != "0123" {
		t.Errorf("the first read gave %q, %v", data, err)
	}
	if data, err := fs.ReadFile(faulty, "dir/digits"); err != nil || len(data) != 10 {
		t.Errorf("the second read gave %q, %v", data, err)
	}
	if bytes, open := faulty.BytesRead(), faulty.OpenFiles(); bytes != 24 || open != 0 {
		t.Errorf("counted %d bytes and %d open files, want 24 and 0", bytes, open)
	}

	cut := ingesttest.FaultyFS(digits, ingesttest.Fault{Offset: 4, Err: io.EOF})
	if data, err := fs.ReadFile(cut, "other"); err != nil || string(data) != "abcd" {
		t.Errorf("a file cut short gave %q, %v", data, err)
	}
}

func TestSlowFSDelaysEachRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, start := ingesttest.SlowFS(digits, time.Second), time.Now()
		f, err := slow.Open("other")
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		buf := make([]byte, 2)
		_, first := f.Read(buf)
		_, at := f.(io.ReaderAt).ReadAt(buf, 5)
		_, seek := f.(io.Seeker).Seek(8, io.SeekStart)
		_, second := f.Read(buf)
		if err := errors.Join(first, at, seek, second); err != nil || string(buf) != "ij" {
			t.Fatalf("read %q, %v", buf, err)
		}
		if took := time.Since(start); took != 3*time.Second || slow.Requests() != 3 {
			t.Errorf("%d requests took %v, want 3 in 3s", slow.Requests(), took)
		}
	})
}

func TestPhotosAreSeededJPEGs(t *testing.T) {
	const name = "class001/0000003.jpg"
	photo := ingesttest.Photos(4, 2, 7)[name].Data
	if _, err := jpeg.Decode(bytes.NewReader(photo)); err != nil {
		t.Error(err)
	}
	if !slices.Equal(photo, ingesttest.Photos(4, 2, 7)[name].Data) || slices.Equal(photo, ingesttest.Photos(4, 2, 8)[name].Data) {
		t.Error("a photo does not follow its seed")
	}
}

func ExampleMemory() {
	src := ingesttest.Memory([]int{1, 2, 3}, []int{4, 5}).BadRecord(0, 1, errors.New("smudged"))
	for n, err := range ingest.Records(context.Background(), src) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 0 ingest: part-0: record 1: smudged
	// 3 <nil>
	// 4 <nil>
	// 5 <nil>
}
