package vision

import (
	"image"
	"image/color"

	"github.com/millrace/millrace/ingest/internal/colour"
	"github.com/millrace/millrace/ingest/internal/resample"
)

var (
	channels8  = []int{0, 1, 2}
	channels16 = []int{0, 2, 4} // the high bytes
)

// interleaved describes pixels of step bytes that start with red, green and blue.
func interleaved(pix []byte, stride, step int, origin image.Point) resample.Plane {
	p := resample.Plane{Pix: pix, Stride: stride, Step: step, Channels: channels8, Origin: origin}
	if step == 8 {
		p.Channels = channels16
	}
	return p
}

// planesOf describes at least reach of a decoded image, without copying where
// its samples can be used as they are.
func planesOf(img image.Image, reach image.Rectangle) ([]resample.Plane, colour.Model) {
	origin := img.Bounds().Min
	rgb := func(pix []byte, stride, step int) ([]resample.Plane, colour.Model) {
		return []resample.Plane{interleaved(pix, stride, step, origin)}, colour.RGB
	}
	switch img := img.(type) {
	case *image.Gray:
		return []resample.Plane{{Pix: img.Pix, Stride: img.Stride, Step: 1, Origin: origin}}, colour.Grey
	case *image.Gray16:
		return []resample.Plane{{Pix: img.Pix, Stride: img.Stride, Step: 2, Origin: origin}}, colour.Grey
	case *image.YCbCr:
		return webpPlanes(img, reach), colour.YCbCr
	case *image.NYCbCrA:
		return webpPlanes(&img.YCbCr, reach), colour.YCbCr
	case *image.NRGBA:
		return rgb(img.Pix, img.Stride, 4)
	case *image.NRGBA64:
		return rgb(img.Pix, img.Stride, 8)
	case *image.RGBA:
		if img.Opaque() {
			return rgb(img.Pix, img.Stride, 4)
		}
	case *image.RGBA64:
		if img.Opaque() {
			return rgb(img.Pix, img.Stride, 8)
		}
	}
	return []resample.Plane{paint(reach, func(x, y int) [3]byte { return withoutAlpha(img.At(x, y)) })}, colour.RGB
}

// paint returns a plane of reach with the colours that at gives.
func paint(reach image.Rectangle, at func(x, y int) [3]byte) resample.Plane {
	pix := make([]byte, 0, 3*reach.Dx()*reach.Dy())
	for y := reach.Min.Y; y < reach.Max.Y; y++ {
		for x := reach.Min.X; x < reach.Max.X; x++ {
			c := at(x, y)
			pix = append(pix, c[0], c[1], c[2])
		}
	}
	return interleaved(pix, 3*reach.Dx(), 3, reach.Min)
}

func withoutAlpha(c color.Color) [3]byte {
	straight := color.NRGBAModel.Convert(c).(color.NRGBA)
	return [3]byte{straight.R, straight.G, straight.B}
}

// expandPalette looks up the colours of reach. The GIF decoder blanks the
// transparent colour, which the file's global palette still has. A GIF's first
// frame may cover only part of the image; the rest is transparent, or colour 0.
func expandPalette(img *image.Paletted, global color.Palette, reach image.Rectangle) resample.Plane {
	var colours [256][3]byte
	var background uint8
	for i, c := range img.Palette[:min(len(img.Palette), len(colours))] {
		if c == (color.RGBA{}) {
			if background = uint8(i); i < len(global) {
				c = global[i]
			}
		}
		colours[i] = withoutAlpha(c)
	}
	return paint(reach, func(x, y int) [3]byte {
		if !image.Pt(x, y).In(img.Rect) {
			return colours[background]
		}
		return colours[img.Pix[img.PixOffset(x, y)]]
	})
}

// webpPlanes describes a lossy WebP image, which is always 4:2:0. It stretches
// the samples around reach, in place, from video's range to the full one.
func webpPlanes(img *image.YCbCr, reach image.Rectangle) []resample.Plane {
	half := img.Rect.Size().Add(image.Pt(1, 1)).Div(2)
	chromaReach := image.Rectangle{reach.Min.Div(2), reach.Max.Div(2)}.Inset(-2).Intersect(image.Rectangle{Max: half})
	stretch(img.Y, img.YStride, reach, 16, 0, 219)
	planes := []resample.Plane{{Pix: img.Y, Stride: img.YStride, Step: 1}}
	for _, pix := range [][]byte{img.Cb, img.Cr} {
		stretch(pix, img.CStride, chromaReach, 128, 128, 224)
		planes = append(planes, resample.Plane{
			Pix: pix, Stride: img.CStride, Step: 1,
			X: resample.Sampling{Samples: 1, Pixels: 2, Len: half.X, Smooth: true},
			Y: resample.Sampling{Samples: 1, Pixels: 2, Len: half.Y, Smooth: true},
		})
	}
	return planes
}

// stretch maps the level from to the level to, and span levels to 255.
func stretch(pix []byte, stride int, r image.Rectangle, from, to, span int) {
	var table [256]byte
	for v := range table {
		table[v] = byte(min(max(to+round(float64((v-from)*255)/float64(span)), 0), 255))
	}
	for y := r.Min.Y; y < r.Max.Y; y++ {
		row := pix[y*stride:][r.Min.X:r.Max.X]
		for x, v := range row {
			row[x] = table[v]
		}
	}
}
