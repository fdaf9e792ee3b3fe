package imagefolder_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/vision"
)

// BenchmarkFirstBatch times listing a million files, shuffling them and decoding the first batch. Making the files takes
// a while: set MILLRACE_SCRATCH to a folder in which to keep them for the next run.
func BenchmarkFirstBatch(b *testing.B) {
	for _, classes := range []int{1000, 1} {
		b.Run(fmt.Sprintf("classes=%d", classes), func(b *testing.B) {
			dir := millionFiles(b, classes)
			for b.Loop() {
				photos := formattest.Must(imagefolder.Open(b.Context(), os.DirFS(dir), imagefolder.Options{}))
				batcher := vision.Batches(vision.Train(224), vision.Options{})
				for _, err := range formattest.Must(ingest.NewLoader(photos, batcher, ingest.Options{Shuffle: true})).Epoch(b.Context(), 0) {
					if err != nil || len(photos.Parts()) != million {
						b.Fatalf("%d files: %v", len(photos.Parts()), err)
					}
					break
				}
			}
		})
	}
}

const million = 1_000_000

// millionFiles makes a folder of hard links, so as not to fill the disk.
func millionFiles(b *testing.B, classes int) string {
	b.Helper()
	dir := filepath.Join(formattest.Scratch(b), fmt.Sprintf("million-in-%d", classes), "folder")
	name := func(i int) string {
		return filepath.Join(dir, fmt.Sprintf("n%08d", i/(million/classes)), fmt.Sprintf("photo_%d.JPEG", i))
	}
	if _, err := os.Stat(name(million - 1)); err == nil {
		return dir
	}
	formattest.Check(os.RemoveAll(dir))
	photo := ingesttest.Photos(1, 1, 1)["class000/0000000.jpg"].Data
	for i := range million {
		if original := i - i%1000; i != original {
			formattest.Check(os.Link(name(original), name(i)))
			continue
		}
		formattest.Check(os.MkdirAll(filepath.Dir(name(i)), 0o777))
		formattest.Check(os.WriteFile(name(i), photo, 0o666))
	}
	return dir
}
