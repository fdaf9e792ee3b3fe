package parquet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/ingest/parquet"
)

type numbered struct {
	ID int64 `parquet:"id"`
}

// numberedFiles returns a file of one row for each name, with the name's index as its id.
func numberedFiles(t *testing.T, names ...string) fstest.MapFS {
	t.Helper()
	fsys := fstest.MapFS{}
	for i, name := range names {
		fsys[name] = &fstest.MapFile{Data: encode(t, []numbered{{int64(i)}})}
	}
	return fsys
}

func TestWhichFilesAreRead(t *testing.T) {
	fsys := numberedFiles(t, "a/000000_0", "a/part-1.c000", "a/x.PARQUET", "b/y.parquet.gzip", "b/z.pq", "odd.bin", "_temporary/t.parquet")
	for _, name := range []string{"LICENSE", "README.md", "a/_SUCCESS", "a/.x.parquet.crc", "b/z.pq.json"} {
		fsys[name] = &fstest.MapFile{Data: []byte("not a table")}
	}
	for path, want := range map[string]string{
		"": "[{0} {1} {2} {3} {4}]", "b": "[{3} {4}]", "*/?.*": "[{2} {3} {4}]", "odd.bin": "[{5}]",
	} {
		if got := fmt.Sprint(readAll[numbered](t, fsys, parquet.Options{Path: path})); got != want {
			t.Errorf("path %q: got %s, want %s", path, got, want)
		}
	}
	_, err := tryAll[numbered](t, fsys, parquet.Options{Path: "LICENSE"})
	wantError(t, err, `parquet: LICENSE: not a Parquet file: it starts with "not a table"`)
	for _, path := range []string{"*.parquet", "LIC*"} {
		_, err = tryAll[numbered](t, fsys, parquet.Options{Path: path})
		if wantError(t, err, "no Parquet files (*.parquet) match", path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v does not match fs.ErrNotExist", err)
		}
	}
}

func TestPartitionsAreColumns(t *testing.T) {
	fsys := numberedFiles(t,
		"year=07/city=100%/id=9/a.parquet",
		"year=2024/a.parquet",
		"year=2024/city=New%20York%2FNJ+/a.parquet",
		"year=__HIVE_DEFAULT_PARTITION__/city=/a.parquet")
	want := []string{
		`{"id":0,"year":7,"city":"100%"}`, `{"id":1,"year":2024,"city":null}`,
		`{"id":2,"year":2024,"city":"New York/NJ+"}`, `{"id":3,"year":null,"city":""}`,
	}
	if diff := cmp.Diff(want, jsonLines(t, fsys, parquet.Options{})); diff != "" {
		t.Error(diff)
	}

	columns, err := parquet.Columns(t.Context(), fsys, parquet.Options{})
	if got := fmt.Sprint(columns, err); got != "[{id int64} {year int32} {city string}] <nil>" {
		t.Errorf("the columns are %s", got)
	}

	type years struct {
		Year int
		Text string `parquet:"year"`
	}
	got, err := tryAll[years](t, fsys, parquet.Options{})
	wantError(t, err, `record 0: column "year" is null`)
	if diff := cmp.Diff([]years{{7, "07"}, {2024, "2024"}, {2024, "2024"}}, got); diff != "" {
		t.Error(diff)
	}
	_, err = tryAll[struct{ City int }](t, fsys, parquet.Options{})
	wantError(t, err, `column "city" is string`, "id (int64), year (int32), city (string)")
}

func TestAPartitionAsTheLabel(t *testing.T) {
	fsys := numberedFiles(t, "label=10/a.parquet", "label=9/a.parquet")
	classes, err := parquet.Classes(t.Context(), fsys, "label", parquet.Options{})
	if err != nil {
		t.Fatal(err)
	}
	got := readAll[struct{ ID, Label int }](t, fsys, parquet.Options{Classes: map[string][]string{"label": classes}})
	if got := fmt.Sprint(classes, got); got != "[10 9] [{0 0} {1 1}]" {
		t.Errorf("got %s", got)
	}
}

func TestEachFileIsReadByItsOwnSchema(t *testing.T) {
	type later struct {
		Note string `parquet:"note"`
		ID   int32  `parquet:"id"`
	}
	type other struct{ X bool }
	fsys := numberedFiles(t, "b.parquet")
	fsys["a-empty.parquet"] = &fstest.MapFile{Data: encode(t, []other{})}
	fsys["c.parquet"] = &fstest.MapFile{Data: encode(t, []later{{"new", 7}})}
	if got := fmt.Sprint(readAll[numbered](t, fsys, parquet.Options{})); got != "[{0} {7}]" {
		t.Errorf("got %s", got)
	}
	_, err := tryAll[later](t, fsys, parquet.Options{})
	wantError(t, err, `b.parquet: field Note: no column "note"`)
	_, err = tryAll[later](t, fsys, parquet.Options{Path: "a-empty.parquet"})
	wantError(t, err, `a-empty.parquet: field Note: no column "note"`)
}

func TestVersionsFollowContentAndNotTime(t *testing.T) {
	fsys := numberedFiles(t, "a.parquet", "b.parquet")
	src := open[numbered](t, fsys, parquet.Options{})
	before := src.Parts()
	if before[0].Version == before[1].Version {
		t.Error("different files have one version")
	}
	fsys["a.parquet"].ModTime = fsys["a.parquet"].ModTime.AddDate(1, 0, 0)
	if diff := cmp.Diff(before, open[numbered](t, fsys, parquet.Options{}).Parts()); diff != "" {
		t.Error(diff)
	}
	for _, err := range src.Read(t.Context(), 0, 0, nil) {
		wantError(t, err, "not the one that was listed")
	}
}

// A narrowFS hides the methods of files that wrap leaves out.
type narrowFS struct {
	fs.FS
	wrap func(fs.File) fs.File
}

func (n narrowFS) Open(name string) (fs.File, error) {
	f, err := n.FS.Open(name)
	if err != nil {
		return nil, err
	}
	return n.wrap(f), nil
}

func TestFilesMustSeek(t *testing.T) {
	fsys, opts := numberedFiles(t, "a.parquet"), parquet.Options{Path: "a.parquet"}
	type seeking struct {
		fs.File
		io.Seeker
	}
	if got := readAll[numbered](t, narrowFS{fsys, func(f fs.File) fs.File { return seeking{f, f.(io.Seeker)} }}, opts); len(got) != 1 {
		t.Errorf("got %v", got)
	}
	_, err := tryAll[numbered](t, narrowFS{fsys, func(f fs.File) fs.File { return struct{ fs.File }{f} }}, opts)
	wantError(t, err, "cannot seek")
}

func TestCancellation(t *testing.T) {
	fsys := oneFile(encode(t, make([]numbered, 100_000)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var rows int
	var last error
	for _, last = range open[numbered](t, fsys, parquet.Options{}).Read(ctx, 0, 0, nil) {
		rows++
		cancel()
	}
	if !errors.Is(last, context.Canceled) || rows > 2000 {
		t.Errorf("reading ended after %d rows with %v", rows, last)
	}
	if _, err := parquet.Open[numbered](ctx, fsys, parquet.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("Open returned %v", err)
	}
}
