package vision_test

import (
	"bytes"
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/image/draw"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/vision"
)

// photos returns the files in the folder MILLRACE_PHOTOS, or else the public photos.
func photos(tb testing.TB) (files [][]byte, size int64) {
	tb.Helper()
	dir := os.Getenv("MILLRACE_PHOTOS")
	if dir == "" {
		dir = filepath.Join(publicData(tb), "photos")
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		tb.Fatal(err)
	}
	for _, entry := range entries {
		files = append(files, readFile(tb, dir, entry.Name()))
		size += int64(len(files[len(files)-1]))
	}
	return files, size
}

// BenchmarkPut times one image on one core, from bytes in memory to its slot.
func BenchmarkPut(b *testing.B) {
	files, size := photos(b)
	for _, c := range []struct {
		name      string
		transform vision.Transform
		opts      vision.Options
	}{
		{"train/first", vision.Train(224), vision.Options{NoIndex: true}},
		{"train/later", vision.Train(224), vision.Options{}},
		{"eval/first", vision.Eval(224), vision.Options{NoIndex: true}},
		{"float/first", vision.Train(224), vision.Options{NoIndex: true, Normalize: vision.ImageNet()}},
	} {
		b.Run(c.name, func(b *testing.B) {
			batcher := prepared(b, c.transform, c.opts, ingest.Dataset{Records: int64(len(files)), Bytes: size})
			batch, _ := batcher.New(32)
			n := 0
			put := func() {
				key := ingest.Key{Part: n % len(files), Seed: uint64(n) * 0x9e3779b97f4a7c15}
				if err := batcher.Put(b.Context(), batch, n%32, key, vision.Image{Data: files[key.Part]}); err != nil {
					b.Fatal(err)
				}
				n++
			}
			for range files {
				put()
			}
			b.ReportAllocs()
			for b.Loop() {
				put()
			}
		})
	}
}

// BenchmarkStandardLibrary is the eval transform with image/jpeg and x/image/draw.
func BenchmarkStandardLibrary(b *testing.B) {
	files, _ := photos(b)
	dst := image.NewRGBA(image.Rect(0, 0, 224, 224))
	for n := 0; b.Loop(); n++ {
		src, err := jpeg.Decode(bytes.NewReader(files[n%len(files)]))
		if err != nil {
			b.Fatal(err)
		}
		size := src.Bounds().Size()
		side := min(size.X, size.Y) * 224 / 256
		box := image.Rect(0, 0, side, side).Add(size.Sub(image.Pt(side, side)).Div(2))
		draw.BiLinear.Scale(dst, dst.Rect, src, box, draw.Src, nil)
	}
}

func prepared(tb testing.TB, t vision.Transform, opts vision.Options, d ingest.Dataset) ingest.Batcher[vision.Image, *vision.Batch] {
	tb.Helper()
	batcher := vision.Batches(t, opts)
	if err := batcher.(ingest.Preparer).Prepare(d); err != nil {
		tb.Fatal(err)
	}
	return batcher
}
