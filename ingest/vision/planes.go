package vision

import (
	"image"
	"image/color"

	"github.com/millrace/millrace/ingest/internal/colour"
	"github.com/millrace/millrace/ingest/internal/resample"
)

// interleaved describes pixels of step bytes that start with red, green and blue.
func interleaved(pix []byte, stride, step int, origin image.Point) resample.Plane {
	p := resample.Plane{Pix: pix, Stride: stride, Step: step, Channels: resample.RGB8, Origin: origin}
	if step == 8 {
		p.Channels = resample.RGB16
	}
	return p
}

// planeOf describes at least reach of a decoded image, without copying where its
// samples can be used as they are.
func planeOf(img image.Image, reach image.Rectangle) resample.Plane {
	origin := img.Bounds().Min
	switch img := img.(type) {
	case *image.Gray:
		return resample.Plane{Pix: img.Pix, Stride: img.Stride, Step: 1, Origin: origin}
	case *image.Gray16:
		return resample.Plane{Pix: img.Pix, Stride: img.Stride, Step: 2, Origin: origin}
	case *image.NRGBA:
		return interleaved(img.Pix, img.Stride, 4, origin)
	case *image.NRGBA64:
		return interleaved(img.Pix, img.Stride, 8, origin)
	case *image.RGBA:
		if img.Opaque() {
			return interleaved(img.Pix, img.Stride, 4, origin)
		}
	case *image.RGBA64:
		if img.Opaque() {
			return interleaved(img.Pix, img.Stride, 8, origin)
		}
	}
	return planeOf(paint(reach, func(x, y int) color.NRGBA { return straight(img.At(x, y)) }), reach)
}

// paint returns an image of reach with the colours that at gives.
func paint(reach image.Rectangle, at func(x, y int) color.NRGBA) *image.NRGBA {
	img := image.NewNRGBA(reach)
	for y := reach.Min.Y; y < reach.Max.Y; y++ {
		for x := reach.Min.X; x < reach.Max.X; x++ {
			img.SetNRGBA(x, y, at(x, y))
		}
	}
	return img
}

// straight returns c, not multiplied by its alpha.
func straight(c color.Color) color.NRGBA { return color.NRGBAModel.Convert(c).(color.NRGBA) }

// expandPalette looks up the colours of reach. The GIF decoder blanks the
// transparent colour, which the file's global palette still has. A GIF's first
// frame may cover only part of the image; the rest is transparent, or colour 0.
func expandPalette(img *image.Paletted, global color.Palette, reach image.Rectangle) *image.NRGBA {
	var colours [256]color.NRGBA
	var background uint8
	for i, c := range img.Palette[:min(len(img.Palette), len(colours))] {
		if c == (color.RGBA{}) {
			if background = uint8(i); i < len(global) {
				c = global[i]
			}
		}
		colours[i] = straight(c)
	}
	return paint(reach, func(x, y int) color.NRGBA {
		if !image.Pt(x, y).In(img.Rect) {
			return colours[background]
		}
		return colours[img.Pix[img.PixOffset(x, y)]]
	})
}

// webpComponents describes a lossy WebP image, which is always 4:2:0, and returns
// nil for any other. It stretches the samples around reach, in place, from
// video's range to the full one.
func webpComponents(decoded image.Image, reach image.Rectangle) []colour.Component {
	if withAlpha, ok := decoded.(*image.NYCbCrA); ok {
		decoded = &withAlpha.YCbCr
	}
	img, ok := decoded.(*image.YCbCr)
	if !ok {
		return nil
	}
	half := img.Rect.Size().Add(image.Pt(1, 1)).Div(2)
	chromaReach := image.Rectangle{reach.Min.Div(2), reach.Max.Div(2)}.Inset(-2).Intersect(image.Rectangle{Max: half})
	stretch(img.Y, img.YStride, reach, 16, 0, 219)
	components := []colour.Component{{Pix: img.Y, Stride: img.YStride}}
	for _, pix := range [][]byte{img.Cb, img.Cr} {
		stretch(pix, img.CStride, chromaReach, 128, 128, 224)
		components = append(components, colour.Component{
			Pix: pix, Stride: img.CStride,
			X: colour.Sampling{Samples: 1, Pixels: 2, Len: half.X, Smooth: true},
			Y: colour.Sampling{Samples: 1, Pixels: 2, Len: half.Y, Smooth: true},
		})
	}
	return components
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
