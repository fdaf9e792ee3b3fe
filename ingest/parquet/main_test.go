package parquet_test

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/parquet"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line gives another
	m.Run()
}

// encode writes rows with parquet-go.
func encode[T any](tb testing.TB, rows []T, options ...parquetgo.WriterOption) []byte {
	tb.Helper()
	var file bytes.Buffer
	if err := parquetgo.Write(&file, rows, options...); err != nil {
		tb.Fatal(err)
	}
	return file.Bytes()
}

// oneFile returns a file system that holds data as a.parquet.
func oneFile(data []byte) fstest.MapFS { return fstest.MapFS{"a.parquet": {Data: data}} }

// onDisk returns a folder that holds data as a.parquet.
func onDisk(tb testing.TB, data []byte) string {
	tb.Helper()
	dir := tb.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a.parquet"), data, 0o600); err != nil {
		tb.Fatal(err)
	}
	return dir
}

// mounts returns dir as a local folder and as a bucket would be seen, since the two are read differently.
func mounts(dir string) map[string]fs.FS {
	return map[string]fs.FS{"local": os.DirFS(dir), "remote": ingesttest.CountingFS(os.DirFS(dir))}
}

func open[T any](tb testing.TB, fsys fs.FS, opts parquet.Options) *parquet.Source[T] {
	tb.Helper()
	src, err := parquet.Open[T](tb.Context(), fsys, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return src
}

// tryAll returns the rows before the first error.
func tryAll[T any](tb testing.TB, fsys fs.FS, opts parquet.Options) (rows []T, err error) {
	tb.Helper()
	src, err := parquet.Open[T](tb.Context(), fsys, opts)
	if err != nil {
		return nil, err
	}
	for row, err := range ingest.Records(tb.Context(), src) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func readAll[T any](tb testing.TB, fsys fs.FS, opts parquet.Options) []T {
	tb.Helper()
	rows, err := tryAll[T](tb, fsys, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return rows
}
