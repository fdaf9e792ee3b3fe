package vision_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"io"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
)

// put returns the pixels that batcher gives one image.
func put(tb testing.TB, batcher ingest.Batcher[vision.Image, *vision.Batch], key ingest.Key, img vision.Image) *vision.Batch {
	tb.Helper()
	batch, _ := batcher.New(1)
	if err := batcher.Put(tb.Context(), batch, 0, key, img); err != nil {
		tb.Fatal(err)
	}
	return batch
}

func TestEveryLayoutHoldsTheSamePixels(t *testing.T) {
	img, norm := vision.Image{Data: readFile(t, "testdata", "420.jpg")}, vision.ImageNet()
	for _, transform := range []vision.Transform{vision.Train(37), vision.CenterCrop{Resize: 20, Size: 37}} {
		as := func(opts vision.Options) *vision.Batch {
			return put(t, vision.Batches(transform, opts), ingest.Key{Seed: 1}, img)
		}
		first, last := as(vision.Options{}), as(vision.Options{ChannelsLast: true})
		firstFloats, lastFloats := as(vision.Options{Normalize: norm}), as(vision.Options{Normalize: norm, ChannelsLast: true})
		if first.Shape() != [4]int{1, 3, 37, 37} || lastFloats.Shape() != [4]int{1, 37, 37, 3} || first.Floats != nil || lastFloats.Pixels != nil {
			t.Fatalf("shapes %v and %v", first.Shape(), lastFloats.Shape())
		}
		for i, v := range first.Pixels {
			c := i / (37 * 37)
			j, want := 3*(i%(37*37))+c, (float32(v)/255-norm.Mean[c])/norm.Std[c]
			if last.Pixels[j] != v || lastFloats.Floats[j] != firstFloats.Floats[i] || math.Abs(float64(firstFloats.Floats[i]-want)) > 1e-6 {
				t.Fatalf("sample %d is %d, %d, %v and %v; want %v", i, v, last.Pixels[j], firstFloats.Floats[i], lastFloats.Floats[j], want)
			}
		}
	}
}

func TestAFlipMirrorsTheCrop(t *testing.T) {
	img, size := vision.Image{Data: readFile(t, "testdata", "orientation-6.jpg")}, image.Pt(53, 75)
	for seed := range uint64(20) {
		box, flipped := vision.CropOf(vision.Train(32), size, seed)
		want := put(t, vision.Batches(vision.Crop(box, 32), vision.Options{}), ingest.Key{}, img).Pixels
		if flipped {
			for row := range slices.Chunk(want, 32) {
				slices.Reverse(row)
			}
		}
		if got := put(t, vision.Batches(vision.Train(32), vision.Options{}), ingest.Key{Seed: seed}, img); !bytes.Equal(got.Pixels, want) {
			t.Errorf("seed %d: not the pixels of %v, flipped %v", seed, box, flipped)
		}
	}
}

func TestOrientationCanBeIgnored(t *testing.T) {
	img := vision.Image{Data: readFile(t, "testdata", "orientation-6.jpg")}
	for ignore, want := range map[bool][4]int{false: {1, 3, 75, 53}, true: {1, 3, 53, 75}} {
		batch, err := vision.Decode(img, vision.Whole(), vision.Options{IgnoreOrientation: ignore})
		if err != nil || batch.Shape() != want {
			t.Errorf("ignoring it %v: %v, error %v", ignore, batch.Shape(), err)
		}
	}
}

func TestRawPixelsGiveWhatTheirPNGGives(t *testing.T) {
	file := readFile(t, "testdata", "alpha.png")
	whole := decode(t, file, vision.Whole())
	batcher := vision.Batches(vision.Train(40), vision.Options{})
	for seed := range uint64(10) {
		raw := put(t, batcher, ingest.Key{Seed: seed}, vision.Image{Data: whole.Pixels, Height: whole.Height, Width: whole.Width})
		if !bytes.Equal(raw.Pixels, put(t, batcher, ingest.Key{Seed: seed}, vision.Image{Data: file}).Pixels) {
			t.Errorf("seed %d: the pixels differ", seed)
		}
	}
}

func TestAGIFWhoseFirstFrameIsSmallHasTheSizeOfItsScreen(t *testing.T) {
	palette := color.Palette{color.RGBA{9, 9, 9, 255}, color.RGBA{1, 2, 3, 255}}
	frame := image.NewPaletted(image.Rect(1, 0, 2, 1), palette)
	frame.Pix[0] = 1
	var file bytes.Buffer
	screen := image.Config{ColorModel: palette, Width: 3, Height: 1}
	if err := gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{frame}, Delay: []int{0}, Config: screen}); err != nil {
		t.Fatal(err)
	}
	if got := decode(t, file.Bytes(), vision.Whole()).Pixels; !bytes.Equal(got, []byte{9, 9, 9, 1, 2, 3, 9, 9, 9}) {
		t.Errorf("pixels %v", got)
	}
}

func TestKeepMovesSlotsAndLeavesTheBatchWhole(t *testing.T) {
	for _, opts := range []vision.Options{{}, {Normalize: vision.Normalization{Std: [3]float32{1.0 / 255, 1.0 / 255, 1.0 / 255}}}} {
		batcher := vision.Batches(vision.Eval(1), opts)
		batch, _ := batcher.New(4)
		for slot := range 4 {
			img := vision.Image{Data: bytes.Repeat([]byte{byte(slot)}, 3), Height: 1, Width: 1, Label: int64(10 + slot)}
			if err := batcher.Put(t.Context(), batch, slot, ingest.Key{}, img); err != nil {
				t.Fatal(err)
			}
		}
		kept := batcher.Keep(batch, []int{0, 2, 3})
		got := strings.ReplaceAll(fmt.Sprintf("%v %v %v", kept.Pixels, kept.Floats, kept.Labels), "[] ", "")
		if want := "[0 0 0 2 2 2 3 3 3] [10 12 13]"; got != want || batch.Len() != 4 {
			t.Errorf("kept %s of %d, want %s of 4", got, batch.Len(), want)
		}
	}
}

func TestManyWorkersAndCollectionsLeaveABatchersMemoryLevel(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const side, workers = 1000, 32
	img, batcher := vision.Image{Data: make([]byte, 3*side*side), Height: side, Width: side}, vision.Batches(vision.Eval(224), vision.Options{})
	batch, _ := batcher.New(workers)
	allocated := func(workers int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var group sync.WaitGroup
		for slot := range workers {
			group.Go(func() {
				if err := batcher.Put(t.Context(), batch, slot, ingest.Key{}, img); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if first, later := allocated(1), allocated(workers); later > first/4 {
		t.Errorf("one worker allocated %d bytes, and %d then took %d more", first, workers, later)
	}
}

func TestBadImagesSayWhatIsWrong(t *testing.T) {
	jpeg, png := readFile(t, "testdata", "444.jpg"), readFile(t, "testdata", "grey.png")
	for _, c := range []struct {
		img       vision.Image
		transform vision.Transform
		opts      vision.Options
		text      string
		cause     error
	}{
		{text: "empty"},
		{img: vision.Image{Data: []byte("<!DOCTYPE html>")}, text: "DOCTYPE", cause: image.ErrFormat},
		{img: vision.Image{Data: jpeg[:len(jpeg)-30]}, text: "cut short", cause: io.ErrUnexpectedEOF},
		{img: vision.Image{Data: png[:len(png)-30]}, text: "PNG"},
		{img: vision.Image{Data: jpeg}, opts: vision.Options{MaxPixels: 75*53 - 1}, text: "75x53", cause: ingest.ErrTooLarge},
		{img: vision.Image{Data: png}, opts: vision.Options{MaxPixels: 75*53 - 1}, text: "75x53", cause: ingest.ErrTooLarge},
		{img: vision.Image{Height: math.MaxInt, Width: math.MaxInt}, text: "pixels", cause: ingest.ErrTooLarge},
		{img: vision.Image{Data: make([]byte, 11), Height: 2, Width: 2}, text: "takes 12 bytes, not 11"},
		{img: vision.Image{Data: jpeg, Height: 2}, text: "no pixels"},
		{img: vision.Image{Data: jpeg}, transform: vision.Crop(image.Rect(0, 0, 76, 5), 8), text: "not inside the 75x53"},
	} {
		if c.transform == nil {
			c.transform = vision.Eval(8)
		}
		_, err := vision.Decode(c.img, c.transform, c.opts)
		if err == nil || !strings.Contains(err.Error(), c.text) || c.cause != nil && !errors.Is(err, c.cause) {
			t.Errorf("error %v, want one with %q and the cause %v", err, c.text, c.cause)
		}
	}
}

func TestBadSettingsFailNewLoader(t *testing.T) {
	for text, batcher := range map[string]ingest.Batcher[vision.Image, *vision.Batch]{
		"size 0":       vision.Batches(vision.Train(0), vision.Options{}),
		"no transform": vision.Batches(nil, vision.Options{}),
		"one size":     vision.Batches(vision.Whole(), vision.Options{}),
		"area":         vision.Batches(vision.RandomCrop{Size: 8, MinArea: 8, MaxArea: 100}, vision.Options{}),
		"aspect":       vision.Batches(vision.RandomCrop{Size: 8, MinAspect: 2}, vision.Options{}),
		"empty":        vision.Batches(vision.Crop(image.Rectangle{}, 8), vision.Options{}),
		"deviations":   vision.Batches(vision.Eval(8), vision.Options{Normalize: vision.Normalization{Mean: [3]float32{1, 1, 1}}}),
		"negative":     vision.Batches(vision.Eval(8), vision.Options{IndexBudget: -1}),
	} {
		_, err := ingest.NewLoader(ingesttest.Memory([]vision.Image{{}}), batcher, ingest.Options{BatchSize: 1})
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error %v, want one with %q", err, text)
		}
	}
}

func FuzzDecode(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.*")
	for i, path := range paths {
		f.Add(readFile(f, path), uint64(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		opts := vision.Options{MaxPixels: 1 << 18, ChannelsLast: seed%2 == 0}
		size := 1 + int(seed>>2%70)
		transform := []vision.Transform{vision.Train(size), vision.CenterCrop{Resize: 30, Size: size}}[seed>>1%2]
		batcher := vision.Batches(transform, opts)
		batch, _ := batcher.New(1)
		img, key := vision.Image{Data: data}, ingest.Key{Seed: seed}
		if batcher.Put(t.Context(), batch, 0, key, img) == nil && !bytes.Equal(put(t, batcher, key, img).Pixels, batch.Pixels) {
			t.Fatal("the second epoch has other pixels")
		}
	})
}
