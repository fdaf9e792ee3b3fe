package vision_test

import (
	"image"
	"math"
	"testing"

	"github.com/millrace/millrace/ingest/vision"
)

func TestRandomCropsHaveTorchvisionsDistribution(t *testing.T) {
	// Means over 60,000 calls of torchvision's RandomResizedCrop.get_params.
	for _, c := range []struct {
		size                    image.Point
		area, logAspect, bottom float64
	}{
		{image.Pt(500, 375), 0.4343, 0.0312, 0.8600},
		{image.Pt(200, 600), 0.2249, -0.0455, 0.6384},
	} {
		const n = 40000
		var area, logAspect, bottom, flips float64
		for seed := range uint64(n) {
			box, flipped := vision.CropOf(vision.Train(224), c.size, seed*0x9e3779b97f4a7c15)
			if box.Empty() || !box.In(image.Rectangle{Max: c.size}) {
				t.Fatalf("%v: the box %v", c.size, box)
			}
			area += float64(box.Dx()*box.Dy()) / float64(c.size.X*c.size.Y) / n
			logAspect += math.Log(float64(box.Dx())/float64(box.Dy())) / n
			bottom += float64(box.Max.Y) / float64(c.size.Y) / n
			if flipped {
				flips += 1.0 / n
			}
		}
		if max(math.Abs(area-c.area), math.Abs(logAspect-c.logAspect), math.Abs(bottom-c.bottom), math.Abs(flips-0.5)/2) > 0.004 {
			t.Errorf("area %.3f, log aspect %.3f, bottom %.3f, flips %.3f; want %+v and 0.5", area, logAspect, bottom, flips, c)
		}
	}
}

func TestWhenNoRandomCropFitsTheLargestCentredOneIsTaken(t *testing.T) {
	for size, want := range map[image.Point]image.Rectangle{
		{1000, 10}: image.Rect(493, 0, 506, 10),
		{10, 1000}: image.Rect(0, 493, 10, 506),
		{1, 1}:     image.Rect(0, 0, 1, 1),
	} {
		if got, flipped := vision.CropOf(vision.RandomCrop{Size: 8, NoFlip: true}, size, 1); got != want || flipped {
			t.Errorf("%v: %v, flipped %v; want %v", size, got, flipped, want)
		}
	}
}

func TestCenterCropRoundsItsOffsetHalfToEven(t *testing.T) {
	for width, want := range map[int]byte{341: 58, 343: 60, 256: 16} {
		img := vision.Image{Height: 256, Width: width, Data: make([]byte, 3*256*width)}
		for i := range img.Data {
			img.Data[i] = byte(i / 3 % width) // its own column
		}
		batch, err := vision.Decode(img, vision.Eval(224), vision.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if batch.Pixels[0] != want {
			t.Errorf("width %d: the crop starts at column %d, want %d", width, batch.Pixels[0], want)
		}
	}
}
