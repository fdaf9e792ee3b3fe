// Package colour converts an image's components to RGB, and RGB to the layouts
// of a batch. An argument called planes holds red, green and blue planes of one
// size, one after another.
package colour

import "image"

// A Model says what an image's components mean.
type Model int

// The models. CMYK and YCCK are as Adobe writes them: 255 is no ink.
const (
	RGB   Model = iota
	Grey        // one component
	YCbCr       // full range, as in JFIF
	CMYK
	YCCK
)

var fastest = fastestKernels()

// A Converter reuses its memory from one image to the next. The zero value is ready to use.
type Converter struct {
	upsampled [4][]byte
}

// ToRGB fills planes with a region of an image whose model is not [Grey].
//
// It comes before resampling, although that has fewer pixels, because it clips:
// the other order is visibly wrong at the edges of saturated colours.
func (c *Converter) ToRGB(planes []byte, components []Component, m Model, region image.Rectangle) {
	width, size := region.Dx(), region.Dx()*region.Dy()
	fromYCbCr := kernelsFor(width).fromYCbCr
	var in [4][]byte
	for y := region.Min.Y; y < region.Max.Y; y, planes = y+1, planes[width:] {
		for i := range components {
			in[i] = components[i].row(&c.upsampled[i], y, region.Min.X, region.Max.X)
		}
		out := [3][]byte{planes[:width], planes[size:][:width], planes[2*size:][:width]}
		if m == YCbCr || m == YCCK {
			fromYCbCr(out[0], out[1], out[2], in[0], in[1], in[2])
		}
		for i := range out {
			switch m {
			case RGB:
				copy(out[i], in[i])
			case CMYK:
				darken(out[i], in[i], in[3], 0)
			case YCCK:
				darken(out[i], out[i], in[3], 255)
			}
		}
	}
}

// darken multiplies each sample of src, xor invert, by its black.
func darken(dst, src, black []byte, invert byte) {
	for i, k := range black {
		dst[i] = byte((uint32(src[i]^invert)*uint32(k) + 127) / 255)
	}
}
