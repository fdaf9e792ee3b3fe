package vision_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest/vision"
)

// publicData returns the folder of public test files, or skips the test.
func publicData(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("MILLRACE_TESTDATA")
	if dir == "" {
		tb.Skip("MILLRACE_TESTDATA is not set")
	}
	return dir
}

func readFile(tb testing.TB, path ...string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// decode returns an image's interleaved pixels.
func decode(tb testing.TB, data []byte, t vision.Transform) *vision.Batch {
	tb.Helper()
	batch, err := vision.Decode(vision.Image{Data: data}, t, vision.Options{ChannelsLast: true})
	if err != nil {
		tb.Fatal(err)
	}
	return batch
}

func rgbOf(img image.Image) []byte {
	var pix []byte
	for y := range img.Bounds().Dy() {
		for x := range img.Bounds().Dx() {
			c := color.NRGBAModel.Convert(img.At(x, y)).(color.NRGBA)
			pix = append(pix, c.R, c.G, c.B)
		}
	}
	return pix
}

// psnr is in decibels: infinite for equal pixels, and 0 for different sizes.
func psnr(a, b []byte) float64 {
	if len(a) != len(b) {
		return 0
	}
	var sum float64
	for i := range a {
		d := float64(a[i]) - float64(b[i])
		sum += d * d
	}
	return 10 * math.Log10(255*255*float64(len(a))/sum)
}

// matchPillow checks every line of a table of files, transforms, Pillow's
// results and the least PSNR allowed. It returns the PSNR for each line.
func matchPillow(t *testing.T, dir, table string) map[string]float64 {
	t.Helper()
	reader := csv.NewReader(bytes.NewReader(readFile(t, dir, table)))
	reader.Comma = '\t'
	lines, err := reader.ReadAll()
	if err != nil || len(lines) < 2 {
		t.Fatalf("%d lines, error %v", len(lines), err)
	}
	results := map[string]float64{}
	for _, line := range lines[1:] {
		name := line[0] + " " + line[1]
		t.Run(name, func(t *testing.T) {
			want, err := png.Decode(bytes.NewReader(readFile(t, dir, line[2])))
			if err != nil {
				t.Fatal(err)
			}
			got := decode(t, readFile(t, dir, line[0]), parseTransform(t, line[1], want.Bounds().Dx()))
			results[name] = psnr(got.Pixels, rgbOf(want))
			if least, err := strconv.ParseFloat(line[3], 64); err != nil || results[name] < least {
				t.Errorf("%.1f dB from Pillow's pixels, want %s or more", results[name], line[3])
			}
		})
	}
	return results
}

func parseTransform(t *testing.T, text string, size int) vision.Transform {
	t.Helper()
	var x, y, w, h int
	switch {
	case text == "none":
		return vision.Whole()
	case text == "eval":
		return vision.Eval(size)
	case strings.HasPrefix(text, "resize "):
		if _, err := fmt.Sscanf(text, "resize %d", &w); err == nil {
			return vision.CenterCrop{Resize: w, Size: size}
		}
	}
	if _, err := fmt.Sscanf(text, "%d,%d,%d,%d", &x, &y, &w, &h); err != nil {
		t.Fatalf("transform %q: %v", text, err)
	}
	return vision.Crop(image.Rect(x, y, x+w, y+h), size)
}

func TestPublicFilesMatchPillow(t *testing.T) {
	var photos []float64
	for name, db := range matchPillow(t, publicData(t), "images.tsv") {
		if strings.HasPrefix(name, "photos/") {
			photos = append(photos, db)
		}
	}
	slices.Sort(photos)
	median := photos[len(photos)/2]
	t.Logf("photos: worst %.1f dB, median %.1f dB", photos[0], median)
	if median < 46 {
		t.Errorf("median of %.1f dB over the photos, want 46 or more", median)
	}
}

func TestEveryKindOfFileMatchesPillow(t *testing.T) { matchPillow(t, "testdata", "images.tsv") }
