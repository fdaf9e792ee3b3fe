package remote_test

import (
	"context"
	"io/fs"
	"iter"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
	"github.com/millrace/millrace/ingest/vision"
)

// beside times a local loader, then the same over loopback with both ends in this process.
func beside[B any](b *testing.B, open func() *ingest.Loader[B]) {
	b.Helper()
	run := func(b *testing.B, epochs func(context.Context, int) iter.Seq2[ingest.Batch[B], error]) {
		b.Helper()
		records := 0
		for epoch := 0; b.Loop(); epoch++ {
			for batch, err := range epochs(b.Context(), epoch) {
				if err != nil {
					b.Fatal(err)
				}
				records += batch.Len
				batch.Release()
			}
		}
		b.ReportMetric(float64(records)/b.Elapsed().Seconds(), "records/s")
	}
	b.Run("local", func(b *testing.B) { run(b, open().Epoch) })
	b.Run("remote", func(b *testing.B) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		serve(b, listener, open())
		run(b, must(remote.Dial[B](b.Context(), listener.Addr().String(), secret, remote.Options{})).Epoch)
	})
}

// An operation is an epoch of 3,000 real photos. Without the seek index every
// epoch is like a first one.
func BenchmarkPhotos(b *testing.B) {
	data := os.Getenv("MILLRACE_TESTDATA")
	if data == "" {
		b.Skip("MILLRACE_TESTDATA is not set")
	}
	folder := os.DirFS(filepath.Join(data, "photos"))
	var photos []vision.Image
	for _, name := range must(fs.Glob(folder, "*.JPEG")) {
		photos = append(photos, vision.Image{Data: must(fs.ReadFile(folder, name))})
	}
	src := ingesttest.Memory(slices.Repeat([][]vision.Image{photos}, 10)...)
	for _, name := range []string{"first", "later"} {
		b.Run(name, func(b *testing.B) {
			beside(b, func() *ingest.Loader[*vision.Batch] {
				batches := vision.Batches(vision.Train(224), vision.Options{NoIndex: name == "first"})
				loader := must(ingest.NewLoader(src, batches, ingest.Options{Shuffle: true}))
				for batch := range loader.Epoch(b.Context(), -1) {
					batch.Release()
				}
				return loader
			})
		})
	}
}

// An operation is an epoch of two million numbers, shuffled.
func BenchmarkNumbers(b *testing.B) {
	src := ingesttest.Memory(make([]int64, 2e6))
	beside(b, func() *ingest.Loader[[]int64] {
		return must(ingest.NewLoader(src, ingest.Slices[int64](), ingest.Options{BatchSize: 1024, Shuffle: true}))
	})
}
