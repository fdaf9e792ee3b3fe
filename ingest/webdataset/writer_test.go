package webdataset_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/webdataset"
)

// writeShards writes plain and gzipped shards, and returns the folder and the samples in it.
func writeShards(t *testing.T) (dir string, want []string) {
	t.Helper()
	dir = t.TempDir()
	for _, opts := range []webdataset.WriterOptions{{Prefix: "a", ShardSize: 5000}, {Prefix: "b", Compression: webdataset.Gzip}} {
		w := formattest.Must(webdataset.Create(dir, opts))
		for i, key := range []string{"1", "v1.0/2", "größe 3", long, strings.Repeat("k", 300)} {
			formattest.Check(w.Write(key, webdataset.Field{Name: "cls", Data: fmt.Append(nil, i)}, webdataset.Field{Name: "seg.png"}))
			want = append(want, fmt.Sprintf("%s: cls=%d seg.png=", key, i))
		}
		formattest.Check(w.Close())
	}
	return dir, want
}

func TestWrittenShardsReadBack(t *testing.T) {
	dir, want := writeShards(t)
	source := open(os.DirFS(dir))
	if got := show(formattest.Values(t, source)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if parts := source.Parts(); len(parts) != 5 || parts[4].Name != "b-00000.tar.gz" {
		t.Errorf("got %+v", parts)
	}
}

func TestWebDatasetReadsOurShards(t *testing.T) {
	dir, want := writeShards(t)
	if got := formattest.Python(t, "torch", "testdata/read.py", dir); got != strings.Join(want, "\n")+"\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestASampleThatWouldReadBackDifferentlyIsRefused(t *testing.T) {
	var file bytes.Buffer
	w := formattest.Must(webdataset.NewWriter(&file, webdataset.WriterOptions{}))
	x := webdataset.Field{Name: "x"}
	formattest.Check(w.Write("a", x))
	for _, key := range []string{"", "a.b", ".a", "d/", "../a", "/a", "__meta__/a", "a\x00"} {
		formattest.Mentions(t, w.Write(key, x), "a key must be")
	}
	for _, name := range []string{"", "JPG", "x/y"} {
		formattest.Mentions(t, w.Write("b", webdataset.Field{Name: name}), "extension in lower case")
	}
	formattest.Mentions(t, w.Write("a", x), "the same key")
	formattest.Mentions(t, w.Write("b", x, x), "twice")
	formattest.Mentions(t, w.Write("b"), "0 fields")
	formattest.Check(w.Write("b", x))
	formattest.Check(w.Close())
	if got := show(formattest.Values(t, open(oneShard(file.Bytes())))); !slices.Equal(got, []string{"a: x=", "b: x="}) {
		t.Errorf("got %q", got)
	}
}
