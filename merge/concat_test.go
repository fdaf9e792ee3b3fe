package merge_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/merge"
)

func TestConcatDropsWhatCannotBeOpened(t *testing.T) {
	large := strings.Repeat("x", 8<<20) // a whole number of steps
	fsys := fstest.MapFS{"a": {Data: []byte("a")}, "dir/empty": {}, "large": {Data: []byte(large)}}
	var out bytes.Buffer
	var last merge.Progress
	n, err := merge.Concat(t.Context(), &out, fsys, []string{"a", "gone", "dir/empty", "dir", "large", "a"},
		merge.Options{Drop: 2, Progress: func(p merge.Progress) { last = p }})
	partial := asPartial(t, err)
	if n != 0 || partial.Value != int64(out.Len()) || out.String() != "a"+large+"a" || !errors.Is(err, fs.ErrNotExist) || partial.Dropped[1].Name != "dir" {
		t.Errorf("got %d, %v, %v", n, partial.Value, err)
	}
	if last.Done != 6 || last.Dropped != 2 || last.Bytes != int64(out.Len()) {
		t.Errorf("last progress: %v", last)
	}
}

func TestConcatThatFailsMidFileIsNotPartial(t *testing.T) {
	r, w := io.Pipe()
	r.CloseWithError(errBoom)
	_, err := merge.Concat(t.Context(), w, fstest.MapFS{"a": {Data: []byte("a")}}, []string{"a"}, merge.Options{Drop: 1})
	if err == nil || err.Error() != "merge: copying a: boom" {
		t.Error(err)
	}
}

// watchedFS counts opens, and refuses one name.
type watchedFS struct {
	fstest.MapFS
	refuse string
	opens  int
}

func (w *watchedFS) Open(name string) (fs.File, error) {
	if w.opens++; name == w.refuse {
		return nil, errBoom
	}
	return w.MapFS.Open(name)
}

func TestConcatResumesInItsOutputFile(t *testing.T) {
	dir := t.TempDir()
	path, opts := filepath.Join(dir, "out"), merge.Options{Checkpoint: filepath.Join(dir, "ckpt")}
	fsys := &watchedFS{MapFS: fstest.MapFS{"a": {Data: []byte("aa")}, "b": {Data: []byte("bb")}, "c": {Data: []byte("cc")}}, refuse: "c"}
	concat := func(content string) (string, error) {
		f, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		_, _ = f.WriteString(content)
		_, _ = f.Seek(int64(len("head:")), io.SeekStart)
		fsys.opens = 0
		_, err = merge.Concat(t.Context(), f, fsys, []string{"a", "b", "c"}, opts)
		got, _ := os.ReadFile(path)
		return string(got), err
	}

	if got, err := concat("head:junk from an attempt with no checkpoint"); got != "head:aabb" || !errors.Is(err, errBoom) {
		t.Fatalf("got %q, %v", got, err)
	}
	fsys.refuse = ""
	if _, err := concat("head:"); !errors.Is(err, merge.ErrCheckpointMismatch) {
		t.Errorf("with the output lost: %v", err)
	}
	fsys.MapFS["a"].Data = []byte("aaa")
	if _, err := concat("head:aabb"); !errors.Is(err, merge.ErrCheckpointMismatch) {
		t.Errorf("with a file changed: %v", err)
	}
	fsys.MapFS["a"].Data = []byte("aa")
	if got, err := concat("head:aabbc and more"); got != "head:aabbcc" || err != nil || fsys.opens != 1 {
		t.Errorf("got %q, %v, after %d opens", got, err, fsys.opens)
	}
	if _, err := merge.Concat(t.Context(), io.Discard, fsys, nil, opts); err == nil || !strings.Contains(err.Error(), "needs a file") {
		t.Errorf("with a plain writer: %v", err)
	}
}

func TestConcatWithACheckpointLeavesAnAppendedFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err := errors.Join(err, os.WriteFile(path, []byte("earlier"), 0o600)); err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	_, err = merge.Concat(t.Context(), out, fstest.MapFS{"a": {}}, []string{"a"}, merge.Options{Checkpoint: path + ".checkpoint"})
	if kept, _ := os.ReadFile(path); err == nil || string(kept) != "earlier" {
		t.Errorf("the file holds %q: %v", kept, err)
	}
}
