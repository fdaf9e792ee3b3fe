package vision_test

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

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

// BenchmarkLaterEpochs shows what the index is worth, as the speed of a later epoch
// over that with no index. A large dataset is played by a small
// one with the same index budget for each record, and a rank by its random share.
func BenchmarkLaterEpochs(b *testing.B) {
	files, size := photos(b)
	const copies = 8
	records := copies * len(files)
	for _, c := range []struct{ photos, ranks, epoch int }{
		{50_000, 1, 2},
		{130_000, 1, 2},
		{250_000, 1, 2},
		{1_281_167, 1, 2},
		{50_000, 2, 2},
		{50_000, 2, 10},
		{50_000, 4, 2},
		{50_000, 4, 10},
		{50_000, 16, 2},
		{50_000, 16, 10},
		{50_000, 16, 50},
	} {
		b.Run(fmt.Sprintf("photos=%d/ranks=%d/epoch=%d", c.photos, c.ranks, c.epoch), func(b *testing.B) {
			dataset := ingest.Dataset{Records: int64(records), Bytes: copies * size, Ranks: c.ranks}
			random := rand.New(rand.NewPCG(1, 2))
			var with, without time.Duration
			for b.Loop() {
				indexed := prepared(b, vision.Train(224), vision.Options{IndexBudget: int64(records) * (128 << 20) / int64(c.photos)}, dataset)
				plain := prepared(b, vision.Train(224), vision.Options{NoIndex: true}, dataset)
				batch, _ := plain.New(1)
				put := func(batcher ingest.Batcher[vision.Image, *vision.Batch], key ingest.Key) time.Duration {
					began := time.Now()
					if err := batcher.Put(b.Context(), batch, 0, key, vision.Image{Data: files[key.Part%len(files)]}); err != nil {
						b.Fatal(err)
					}
					return time.Since(began)
				}
				for epoch := 1; epoch <= c.epoch; epoch++ {
					var keys []ingest.Key
					var took time.Duration
					for _, record := range random.Perm(records)[:records/c.ranks] {
						keys = append(keys, ingest.Key{Part: record, Seed: random.Uint64()})
						took += put(indexed, keys[len(keys)-1])
					}
					if epoch == c.epoch {
						with += took
						for _, key := range keys {
							without += put(plain, key)
						}
					}
				}
			}
			b.ReportMetric(without.Seconds()/with.Seconds(), "x-no-index")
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
