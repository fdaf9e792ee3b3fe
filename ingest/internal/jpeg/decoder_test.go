package jpeg_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	stdjpeg "image/jpeg"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest/internal/colour"
	"github.com/millrace/millrace/ingest/internal/guard"
	"github.com/millrace/millrace/ingest/internal/jpeg"
)

// A picker chooses the region to decode.
type picker func(size image.Point) image.Rectangle

func everything(size image.Point) image.Rectangle { return image.Rectangle{Max: size} }
func firstPixel(image.Point) image.Rectangle      { return image.Rect(0, 0, 1, 1) }

func randomRegion(seed uint64) picker {
	return func(size image.Point) image.Rectangle {
		rng := rand.New(rand.NewPCG(seed, 2))
		x, y := rng.IntN(size.X), rng.IntN(size.Y)
		return image.Rect(x, y, x+1+rng.IntN(size.X-x), y+1+rng.IntN(size.Y-y))
	}
}

var errHuge = errors.New("too large for a test")

// decode returns, for each component, a copy of the samples of the region.
func decode(d *jpeg.Decoder, file []byte, pick picker, index []byte) ([]*image.Gray, error) {
	h, err := d.Open(file)
	if err != nil {
		return nil, err
	}
	if h.Width*h.Height > 1<<22 {
		return nil, errHuge
	}
	region := pick(image.Pt(h.Width, h.Height))
	if err := d.Start(region, index); err != nil {
		return nil, err
	}
	var result []*image.Gray
	// One band, or several that overlap, depending on the region.
	for top, step := region.Min.Y, 3+region.Dx()%60+region.Min.X%2*region.Dy(); top < region.Max.Y; top += step {
		band := image.Rect(region.Min.X, top, region.Max.X, min(top+step+region.Dy()%20, region.Max.Y))
		components, err := d.Band(band)
		if err != nil {
			return nil, err
		}
		for i, c := range components {
			if i == len(result) {
				result = append(result, image.NewGray(samplesOf(c, region)))
			}
			g, r := result[i], samplesOf(c, band)
			for y := r.Min.Y; y < r.Max.Y; y++ {
				copy(g.Pix[g.PixOffset(r.Min.X, y):][:g.Stride], c.Pix[(y-c.Origin.Y)*c.Stride+r.Min.X-c.Origin.X:])
			}
		}
	}
	return result, nil
}

func samplesOf(c colour.Component, pixels image.Rectangle) image.Rectangle {
	scale := func(at image.Point) image.Point {
		return image.Pt(at.X*c.X.Samples/c.X.Pixels, at.Y*c.Y.Samples/c.Y.Pixels)
	}
	one := image.Pt(1, 1)
	return image.Rectangle{scale(pixels.Min), scale(pixels.Max.Sub(one)).Add(one)}
}

// compare fails unless each of got is within tolerance of its part of want.
func compare(tb testing.TB, what string, got, want []*image.Gray, tolerance int) {
	tb.Helper()
	if len(got) != len(want) {
		tb.Fatalf("%s: %d planes, want %d", what, len(got), len(want))
	}
	for i, g := range got {
		for n, v := range g.Pix {
			x, y := g.Rect.Min.X+n%g.Stride, g.Rect.Min.Y+n/g.Stride
			if w := want[i].GrayAt(x, y).Y; int(max(v, w)-min(v, w)) > tolerance {
				tb.Fatalf("%s: plane %d has %d at (%d, %d), want %d", what, i, v, x, y, w)
			}
		}
	}
}

func mustDecode(tb testing.TB, d *jpeg.Decoder, file []byte, pick picker, index []byte) []*image.Gray {
	tb.Helper()
	planes, err := decode(d, file, pick, index)
	if err != nil {
		tb.Fatal(err)
	}
	return planes
}

// fixtures returns the files that match a pattern among those that libjpeg-turbo wrote.
func fixtures(tb testing.TB, pattern string) map[string][]byte {
	tb.Helper()
	return readAll(tb, filepath.Join("..", "..", "vision", "testdata", pattern))
}

func readAll(tb testing.TB, pattern string) map[string][]byte {
	tb.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		tb.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	files := map[string][]byte{}
	for _, path := range paths {
		if files[filepath.Base(path)], err = os.ReadFile(path); err != nil {
			tb.Fatal(err)
		}
	}
	return files
}

func TestAnyShapeOfFileGivesItsSamples(t *testing.T) {
	fast, plain := new(jpeg.Decoder), jpeg.NewPlainDecoder()
	for seed := range uint64(150) {
		s := randomSample(seed)
		what := fmt.Sprintf("seed %d (%v, sampling %v, interval %d)", seed, s.size, s.sampling, s.interval)
		whole := mustDecode(t, fast, s.file, everything, nil)
		compare(t, what, whole, s.planes, 1)
		compare(t, what+", plain", mustDecode(t, plain, s.file, everything, nil), whole, 0)
		compare(t, what+", a region", mustDecode(t, fast, s.file, randomRegion(seed), nil), whole, 0)
		if !fast.Indexable() {
			continue
		}
		for _, index := range [][]byte{fast.AppendIndex(nil, 0), fast.AppendIndex(nil, 500), fast.AppendIndex(nil, 1<<20)} {
			compare(t, what+", indexed", mustDecode(t, plain, s.file, randomRegion(seed+uint64(len(index))), index), whole, 0)
		}
	}
}

func TestPhotosMatchTheStandardLibrary(t *testing.T) {
	dir := os.Getenv("MILLRACE_TESTDATA")
	if dir == "" {
		t.Skip("MILLRACE_TESTDATA is not set")
	}
	var d jpeg.Decoder
	for name, file := range readAll(t, filepath.Join(dir, "photos", "*[0-2].JPEG")) {
		img, err := stdjpeg.Decode(bytes.NewReader(file))
		if err != nil {
			t.Fatal(name, err)
		}
		var want []*image.Gray
		switch img := img.(type) {
		case *image.Gray:
			want = []*image.Gray{img}
		case *image.YCbCr:
			chroma := image.Rect(0, 0, img.CStride, len(img.Cb)/img.CStride)
			want = []*image.Gray{
				{Pix: img.Y, Stride: img.YStride, Rect: img.Rect},
				{Pix: img.Cb, Stride: img.CStride, Rect: chroma},
				{Pix: img.Cr, Stride: img.CStride, Rect: chroma},
			}
		default:
			continue
		}
		compare(t, name, mustDecode(t, &d, file, everything, nil), want, 1)
	}
}

// jpegtran changed how these files code their coefficients, but not the coefficients.
func TestRecodedFilesGiveTheSameSamples(t *testing.T) {
	var d jpeg.Decoder
	want := mustDecode(t, &d, fixtures(t, "420.jpg")["420.jpg"], everything, nil)
	for name, file := range fixtures(t, "420-*.jpg") {
		compare(t, name, mustDecode(t, &d, file, everything, nil), want, 0)
		for seed := range uint64(20) {
			compare(t, name, mustDecode(t, &d, file, randomRegion(seed), nil), want, 0)
		}
	}
}

func TestAFileCutShortIsAnErrorWhateverTheRegion(t *testing.T) {
	var d jpeg.Decoder
	for name, file := range fixtures(t, "420*.jpg") {
		data := len(file) - 2 // all but the end marker
		if _, err := decode(&d, file[:data], firstPixel, nil); err != nil {
			t.Errorf("%s without its end marker: %v", name, err)
		}
		for n := len(jpeg.Magic); n < data; n++ {
			if _, err := decode(&d, file[:n], firstPixel, nil); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%s cut to %d of %d bytes: error %v", name, n, len(file), err)
			}
		}
		closed := append(slices.Clone(file[:data-20]), file[data:]...)
		if _, err := decode(&d, closed, firstPixel, nil); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s cut and then given an end marker: error %v", name, err)
		}
	}
}

func TestOtherKindsOfJPEGAreRefusedByName(t *testing.T) {
	file := fixtures(t, "420.jpg")["420.jpg"]
	frame := bytes.Index(file, []byte{0xff, 0xc0})
	for kind, change := range map[string]struct{ at, to int }{
		"arithmetic": {1, 0xc9}, "lossless": {1, 0xc3}, "hierarchical": {1, 0xc5}, "12-bit": {4, 12},
	} {
		changed := slices.Clone(file)
		changed[frame+change.at] = byte(change.to)
		_, err := new(jpeg.Decoder).Open(changed)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), kind) {
			t.Errorf("%s: error %v", kind, err)
		}
	}
}

func TestOdditiesThatOtherDecodersAcceptChangeNothing(t *testing.T) {
	var d jpeg.Decoder
	file := fixtures(t, "420.jpg")["420.jpg"]
	want := mustDecode(t, &d, file, everything, nil)
	tables, scan := bytes.Index(file, []byte{0xff, 0xc4}), bytes.Index(file, []byte{0xff, 0xda})
	for name, changed := range map[string][]byte{
		"no Huffman tables, as in Motion JPEG": slices.Concat(file[:tables], file[scan:]),
		"stray bytes between segments":         slices.Concat(file[:scan], []byte{1, 2, 0xff, 0}, file[scan:]),
		"fill bytes":                           slices.Concat(file[:scan], []byte{0xff, 0xff}, file[scan:]),
		"stray bytes before the end marker":    slices.Concat(file[:len(file)-2], bytes.Repeat([]byte("stray"), 4000), file[len(file)-2:]),
		"a second image after the first":       slices.Concat(file, file),
	} {
		compare(t, name, mustDecode(t, &d, changed, everything, nil), want, 0)
	}
}

func TestAnImageFarLargerThanItsDataTakesNoMemory(t *testing.T) {
	for name, file := range fixtures(t, "420*.jpg") {
		frame := max(bytes.Index(file, []byte{0xff, 0xc0}), bytes.Index(file, []byte{0xff, 0xc2}))
		copy(file[frame+5:], []byte{0xff, 0xff, 0xff, 0xff})
		var d jpeg.Decoder
		if _, err := d.Open(file); err != nil {
			t.Fatal(name, err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := d.Start(image.Rect(0, 0, 0xffff, 0xffff), nil)
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; err == nil || taken > 1<<20 {
			t.Errorf("%s: took %d bytes, error %v", name, taken, err)
		}
	}
}

// FuzzKernels holds the assembly to its plain twin on any bytes, and with any
// index, in buffers that end at an unreadable page.
func FuzzKernels(f *testing.F) {
	for _, file := range fixtures(f, "*.jpg") {
		f.Add(file, uint64(len(file)))
	}
	for seed := range uint64(40) {
		if file := randomSample(seed).file; len(file) < 20<<10 {
			f.Add(file, seed)
		}
	}
	fast, plain := new(jpeg.Decoder), jpeg.NewPlainDecoder()
	f.Fuzz(func(t *testing.T, file []byte, seed uint64) {
		region := randomRegion(seed)
		want, wantErr := decode(plain, file, region, nil)
		fast.GuardLike(t, plain)
		file = guard.Copy(t, file)
		got, err := decode(fast, file, region, nil)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Fatalf("error %v, but the plain decoder has %v", err, wantErr)
		}
		compare(t, "fast", got, want, 0)
		if err != nil || !fast.Indexable() {
			return
		}
		index := fast.AppendIndex(nil, int(seed%1000))
		compare(t, "indexed", mustDecode(t, fast, file, region, index), want, 0)
		index[seed%uint64(len(index))] += byte(seed >> 8)
		_, _ = decode(fast, file, region, index) // any result will do, short of a fault
	})
}
