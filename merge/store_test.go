package merge_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

func TestStoresBehaveAlike(t *testing.T) {
	for kind, store := range map[string]merge.Store{"disk": merge.Disk, "memory": new(mergetest.Store)} {
		t.Run(kind, func(t *testing.T) {
			dir := t.TempDir()
			name := filepath.Join(dir, "a [b]*é")
			save := func(content string, then error) error {
				return store.Save(name, func(w io.Writer) error { _, _ = io.WriteString(w, content); return then })
			}
			if err := errors.Join(save("first", nil), save("second", nil)); err != nil || !errors.Is(save("third", errBoom), errBoom) {
				t.Fatal(err)
			}
			f, err := store.Open(name)
			if err != nil {
				t.Fatal(err)
			}
			defer f.Close()
			if got, err := io.ReadAll(f); string(got) != "second" || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
			if err := errors.Join(store.Remove(name), store.Remove(name)); err != nil {
				t.Error(err)
			}
			if _, err := store.Open(name); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("after Remove: %v", err)
			}

			spill, err := store.Spill(dir)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.WriteString(spill, "mill")
			_, _ = io.WriteString(spill, "race")
			got := make([]byte, 9)
			if n, err := spill.ReadAt(got, 2); string(got[:n]) != "llrace" || !errors.Is(err, io.EOF) {
				t.Errorf("got %q, %v", got[:n], err)
			}
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("a kill would leave %v", left)
			}
			if err := spill.Close(); err != nil {
				t.Error(err)
			}
		})
	}
}
