package vision

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"math/rand/v2"

	"github.com/millrace/millrace/ingest/internal/resample"
)

// maxSize is the limit on the side of a transform's output.
const maxSize = 1 << 14

// A Transform chooses the pixels of an image that go into a batch. [Train] and
// [Eval] return the usual ones; [RandomCrop] and [CenterCrop] have their settings.
type Transform interface {
	// side is the output's width and height, or 0 if they are the image's own.
	side() int
	check() error
	// view maps an upright image to the output. It may reach past the edges of
	// the scaled image, where the output is black.
	view(size image.Point, seed uint64) (resample.View, error)
}

// Train returns the usual transform for training: a random crop scaled to size
// by size, and mirrored half of the time.
func Train(size int) Transform { return RandomCrop{Size: size} }

// Eval returns the usual transform for evaluation: the shorter side scaled to
// 256/224 of size, and then the central size by size pixels.
func Eval(size int) Transform { return CenterCrop{Resize: size * 256 / 224, Size: size} }

// Crop returns the transform that scales one box of every image to size by size.
// An image that does not hold the whole box is an error.
func Crop(box image.Rectangle, size int) Transform { return fixedCrop{box, size} }

// Whole returns the transform that keeps every pixel. It is for [Decode]: a batch
// needs images of one size.
func Whole() Transform { return whole{} }

// RandomCrop is torchvision's RandomResizedCrop followed by RandomHorizontalFlip.
// Its randomness comes from the record's [ingest.Key] alone.
type RandomCrop struct {
	// Size is the output's width and height.
	Size int
	// MinArea and MaxArea bound the crop's share of the image. The defaults are 0.08 and 1.
	MinArea, MaxArea float64
	// MinAspect and MaxAspect bound its width over its height. The defaults are 3/4 and 4/3.
	MinAspect, MaxAspect float64
	// NoFlip leaves out the mirroring.
	NoFlip bool
}

func (c RandomCrop) withDefaults() RandomCrop {
	c.MinArea, c.MaxArea = cmp.Or(c.MinArea, 0.08), cmp.Or(c.MaxArea, 1)
	c.MinAspect, c.MaxAspect = cmp.Or(c.MinAspect, 3.0/4), cmp.Or(c.MaxAspect, 4.0/3)
	return c
}

func (c RandomCrop) side() int { return c.Size }

func (c RandomCrop) check() error {
	c = c.withDefaults()
	if !(0 < c.MinArea && c.MinArea <= c.MaxArea && c.MaxArea <= 1) {
		return fmt.Errorf("crop area from %v to %v: want a range of shares between 0 and 1", c.MinArea, c.MaxArea)
	}
	if !(1.0/maxSize <= c.MinAspect && c.MinAspect <= c.MaxAspect && c.MaxAspect <= maxSize) {
		return fmt.Errorf("crop aspect from %v to %v: want a range of positive ratios", c.MinAspect, c.MaxAspect)
	}
	return checkSide(c.Size)
}

func (c RandomCrop) view(size image.Point, seed uint64) (resample.View, error) {
	var source rand.PCG
	source.Seed(seed, ^seed)
	// The conversion keeps the product from being fused with the addition, which
	// only some machines would do.
	uniform := func(lo, hi float64) float64 { return lo + float64((hi-lo)*float64(source.Uint64()>>11)/(1<<53)) }
	v := scaled(c.withDefaults().box(size, uniform), c.Size)
	v.X.Reverse = !c.NoFlip && uniform(0, 1) < 0.5
	return v, nil
}

func (c RandomCrop) box(size image.Point, uniform func(lo, hi float64) float64) image.Rectangle {
	width, height := float64(size.X), float64(size.Y)
	for range 10 {
		area := width * height * uniform(c.MinArea, c.MaxArea)
		aspect := math.Exp(uniform(math.Log(c.MinAspect), math.Log(c.MaxAspect)))
		w, h := round(math.Sqrt(area*aspect)), round(math.Sqrt(area/aspect))
		if 0 < w && w <= size.X && 0 < h && h <= size.Y {
			offset := func(spare int) int { return min(int(uniform(0, float64(spare+1))), spare) }
			return image.Rect(0, 0, w, h).Add(image.Pt(offset(size.X-w), offset(size.Y-h)))
		}
	}
	crop := size
	if width/height < c.MinAspect {
		crop.Y = max(1, round(width/c.MinAspect))
	} else if width/height > c.MaxAspect {
		crop.X = max(1, round(height*c.MaxAspect))
	}
	return image.Rectangle{Max: crop}.Add(size.Sub(crop).Div(2))
}

// CenterCrop is torchvision's Resize followed by CenterCrop.
type CenterCrop struct {
	// Resize is the length to which the shorter side is scaled.
	Resize int
	// Size is the output's width and height. If it is more than Resize, the
	// image has black borders.
	Size int
}

func (c CenterCrop) side() int    { return c.Size }
func (c CenterCrop) check() error { return cmp.Or(checkSide(c.Size), checkSide(c.Resize)) }

func (c CenterCrop) view(size image.Point, _ uint64) (resample.View, error) {
	axis := func(length int) resample.Axis {
		a := resample.Axis{Hi: length, Scaled: c.Resize * length / min(size.X, size.Y), N: c.Size}
		if a.From = round(float64(a.Scaled-a.N) / 2); a.Scaled < a.N {
			a.From = (a.Scaled - a.N) / 2 // the odd pixel of border goes last
		}
		return a
	}
	return resample.View{X: axis(size.X), Y: axis(size.Y)}, nil
}

type fixedCrop struct {
	box  image.Rectangle
	size int
}

func (c fixedCrop) side() int { return c.size }

func (c fixedCrop) check() error {
	if c.box.Empty() {
		return errors.New("the box to crop is empty")
	}
	return checkSide(c.size)
}

func (c fixedCrop) view(size image.Point, _ uint64) (resample.View, error) {
	if !c.box.In(image.Rectangle{Max: size}) {
		return resample.View{}, fmt.Errorf("the box %v is not inside the %dx%d image", c.box, size.X, size.Y)
	}
	return scaled(c.box, c.size), nil
}

type whole struct{}

func (whole) side() int    { return 0 }
func (whole) check() error { return nil }

func (whole) view(size image.Point, _ uint64) (resample.View, error) {
	return resample.Identity(image.Rectangle{Max: size}), nil
}

// scaled returns the view that scales box to size by size.
func scaled(box image.Rectangle, size int) resample.View {
	v := resample.Identity(box)
	v.X.Scaled, v.X.N, v.Y.Scaled, v.Y.N = size, size, size, size
	return v
}

// round rounds as Python does.
func round(x float64) int { return int(math.RoundToEven(x)) }

func checkSide(size int) error {
	if size < 1 || size > maxSize {
		return fmt.Errorf("size %d: want 1 to %d", size, maxSize)
	}
	return nil
}
