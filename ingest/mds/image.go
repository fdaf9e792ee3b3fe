package mds

import (
	"encoding/binary"
	"image/color"

	"github.com/millrace/millrace/ingest/vision"
)

// Pixels is the value of a "pil" column: an image as Pillow holds it in memory.
type Pixels struct {
	Width  int    `json:"width"`
	Height int    `json:"height"`
	Mode   string `json:"mode"`   // Pillow's name for the channels: "RGB", "L", "RGBA", ...
	Data   []byte `json:"pixels"` // rows of interleaved channels
}

const pixelsHeader = 3 * 4 // the width, the height, and the length of the mode

// Pixels returns the value of a "pil" column.
func (f Field) Pixels() (Pixels, error) {
	if err := f.check(); err != nil {
		return Pixels{}, err
	}
	if f.column.family != "pil" {
		return Pixels{}, f.errorf("not raw pixels")
	}
	p := f.data
	if len(p) < pixelsHeader || unsigned(p[8:12]) > uint64(len(p)-pixelsHeader) {
		return Pixels{}, f.errorf("the image's header is damaged")
	}
	start := pixelsHeader + unsigned(p[8:12])
	pixels := Pixels{Width: int(unsigned(p[:4])), Height: int(unsigned(p[4:8])), Mode: "RGB", Data: p[start:]}
	if mode := p[pixelsHeader:start]; string(mode) != pixels.Mode { // the usual mode costs no allocation
		pixels.Mode = string(mode)
	}
	if !pixels.whole() {
		return Pixels{}, f.errorf("%d bytes are not %dx%d pixels of mode %q", len(pixels.Data), pixels.Width, pixels.Height, pixels.Mode)
	}
	return pixels, nil
}

// channels returns the bytes in a pixel, or zero for a mode that cannot be turned into RGB. That includes "P", whose
// palette the format does not keep.
func (p Pixels) channels() int {
	switch p.Mode {
	case "L":
		return 1
	case "LA", "I;16":
		return 2
	case "RGB", "YCbCr":
		return 3
	case "RGBA", "RGBX", "CMYK":
		return 4
	default:
		return 0
	}
}

// whole reports whether Data has the right length, if the mode is one whose length is known.
func (p Pixels) whole() bool {
	return p.channels() == 0 || arraySize(Uint8, []int{p.Height, p.Width, p.channels()}) == int64(len(p.Data))
}

func (p Pixels) append(b []byte) []byte {
	for _, n := range [...]int{p.Width, p.Height, len(p.Mode)} {
		b = binary.LittleEndian.AppendUint32(b, uint32(n))
	}
	return append(append(b, p.Mode...), p.Data...)
}

// Image returns a picture, without a label, for [vision.Batches]: the file in a "jpeg", "png" or "bytes" column, or
// the pixels in a "pil" column or in an array of uint8 that is height by width, or that by 1, 3 or 4 channels. Pixels
// that are not RGB already are converted, into new memory.
func (f Field) Image() (vision.Image, error) {
	if err := f.check(); err != nil {
		return vision.Image{}, err
	}
	var pixels Pixels
	var err error
	switch f.column.family {
	case "jpeg", "png", "bytes":
		return vision.Image{Data: f.data}, nil
	case "pil":
		pixels, err = f.Pixels()
	case "ndarray":
		pixels, err = f.arrayPixels()
	default:
		err = f.errorf("not an image")
	}
	switch {
	case err != nil:
		return vision.Image{}, err
	case pixels.channels() == 0:
		return vision.Image{}, f.errorf("pixels of mode %q cannot be turned into RGB", pixels.Mode)
	}
	return vision.Image{Data: pixels.rgb(), Height: pixels.Height, Width: pixels.Width}, nil
}

func (f Field) arrayPixels() (Pixels, error) {
	var room [3]int
	a, err := f.column.decodeArray(f.data, room[:0])
	if err != nil {
		return Pixels{}, f.errorf("%w", err)
	}
	channels := 1
	if len(a.Shape) == 3 {
		channels = a.Shape[2]
	}
	if a.DType != Uint8 || len(a.Shape) < 2 || len(a.Shape) > 3 || channels == 2 || channels > 4 {
		return Pixels{}, f.errorf("an image must be an array of uint8 that is height by width by 1, 3 or 4 channels")
	}
	mode := [...]string{1: "L", 3: "RGB", 4: "RGBA"}[channels]
	return Pixels{Width: a.Shape[1], Height: a.Shape[0], Mode: mode, Data: f.data[len(f.data)-len(a.Data):]}, nil
}

// rgb converts as vision does for a file: alpha is dropped, and of 16 bits the high 8 are kept.
func (p Pixels) rgb() []byte {
	if p.Mode == "RGB" {
		return p.Data
	}
	step := p.channels()
	rgb := make([]byte, 0, 3*p.Width*p.Height)
	for in := p.Data; len(in) > 0; in = in[step:] {
		var r, g, b byte
		switch p.Mode {
		case "L", "LA":
			r, g, b = in[0], in[0], in[0]
		case "I;16":
			r, g, b = in[1], in[1], in[1]
		case "YCbCr":
			r, g, b = color.YCbCrToRGB(in[0], in[1], in[2])
		case "CMYK":
			r, g, b = color.CMYKToRGB(in[0], in[1], in[2], in[3])
		default:
			r, g, b = in[0], in[1], in[2]
		}
		rgb = append(rgb, r, g, b)
	}
	return rgb
}
