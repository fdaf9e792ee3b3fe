package tfrecord_test

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/tfrecord"
)

func TestCreateCutsShardsAndShowsThemOnlyOnClose(t *testing.T) {
	dir, want := t.TempDir(), payloads(84, 84, 500, 84)
	w := formattest.Must(tfrecord.Create(dir, tfrecord.WriterOptions{ShardSize: 200}))
	defer w.Discard()
	for _, record := range want {
		formattest.Check(w.Write(record))
	}
	if _, err := tfrecord.Open(t.Context(), os.DirFS(dir), tfrecord.Options{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an unfinished dataset opened with %v", err)
	}
	formattest.Check(w.Close())

	source := open(os.DirFS(dir))
	if parts := source.Parts(); len(parts) != 3 || parts[0].Bytes != 200 || parts[2].Name != "shard-00002.tfrecord" {
		t.Errorf("got %+v", parts)
	}
	if got := formattest.Values(t, source); !same(got, want) || len(formattest.Must(os.ReadDir(dir))) != 3 {
		t.Errorf("got %d records from %v", len(got), formattest.Must(os.ReadDir(dir)))
	}
	if err := w.Write(nil); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("writing after Close gave %v", err)
	}
	if _, err := tfrecord.Create(dir, tfrecord.WriterOptions{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over a dataset gave %v", err)
	}
	formattest.Check(formattest.Must(tfrecord.Create(dir, tfrecord.WriterOptions{Prefix: "val"})).Close())
}

func TestDiscardLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	w := formattest.Must(tfrecord.Create(dir, tfrecord.WriterOptions{ShardSize: 1}))
	formattest.Check(errors.Join(w.Write(nil), w.Write(nil)))
	w.Discard()
	if err, left := w.Close(), formattest.Must(os.ReadDir(dir)); err == nil || len(left) > 0 {
		t.Errorf("Close gave %v, and left %v", err, left)
	}
}

func TestBadOptionsAndFailedWritesAreErrors(t *testing.T) {
	for want, opts := range map[string]tfrecord.WriterOptions{
		`compression "GZ"`: {Compression: "GZ"}, "slash": {Prefix: "../x"}, "hides": {Prefix: "_x"}, "negative": {ShardSize: -1},
	} {
		_, err := tfrecord.Create(t.TempDir(), opts)
		formattest.Mentions(t, err, want)
	}
	r, broken := io.Pipe()
	formattest.Check(r.Close())
	w := formattest.Must(tfrecord.NewWriter(broken, tfrecord.WriterOptions{}))
	if err := errors.Join(w.Write(nil), w.Close()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestTensorFlowReadsOurFiles(t *testing.T) {
	var b tfrecord.Builder
	b.Bytes("bytes", []byte("a"), []byte(strings.Repeat("b", 70_000)))
	b.Int64s("größe", math.MinInt64, 300)
	b.Float32s("floats", 0.25, -2)
	b.Int64s("none")
	dir := t.TempDir()
	for i, compression := range compressions {
		w := formattest.Must(tfrecord.Create(dir, tfrecord.WriterOptions{Compression: compression, Prefix: string(rune('a' + i))}))
		formattest.Check(errors.Join(w.Write(b.Example()), w.Write(b.Example()), w.Close()))
	}
	want := strings.Repeat("[1, 70000] [-9223372036854775808, 300] [0.25, -2.0] []\n", 2*len(compressions))
	if got := formattest.Python(t, "tf", "testdata/read.py", dir); got != want {
		t.Errorf("got\n%s", got)
	}
}
