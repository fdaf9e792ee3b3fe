package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"io"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"

	"github.com/millrace/millrace/ingest/internal/exif"
)

// A format is one that a library decodes, whole. They are listed here, and not
// looked up in package image, so that the pixels do not depend on which
// decoders the rest of the program registers.
type format struct {
	name        string
	magic       string
	config      func(io.Reader) (image.Config, error)
	decode      func(io.Reader) (image.Image, error)
	orientation func([]byte) exif.Orientation
}

var formats = []format{
	{"WebP", "RIFF", webp.DecodeConfig, webp.Decode, exif.FromWebP},
	{"GIF", "GIF8", gif.DecodeConfig, gif.Decode, nil},
	{"BMP", "BM", bmp.DecodeConfig, bmp.Decode, nil},
	{"TIFF", "II*\x00", tiff.DecodeConfig, tiff.Decode, exif.FromTIFF},
	{"TIFF", "MM\x00*", tiff.DecodeConfig, tiff.Decode, exif.FromTIFF},
}

func formatOf(data []byte) (*format, error) {
	if len(data) == 0 {
		return nil, errors.New("the image is empty")
	}
	for i := range formats {
		if bytes.HasPrefix(data, []byte(formats[i].magic)) {
			return &formats[i], nil
		}
	}
	return nil, fmt.Errorf("not a JPEG, PNG, GIF, WebP, BMP or TIFF file (it starts with %q): %w", data[:min(len(data), 16)], image.ErrFormat)
}

func (f *format) readHeader(data []byte) (size image.Point, o exif.Orientation, err error) {
	config, err := f.config(bytes.NewReader(data))
	if err != nil {
		return size, o, fmt.Errorf("%s file: %w", f.name, err)
	}
	if f.orientation != nil {
		o = f.orientation(data)
	}
	return image.Pt(config.Width, config.Height), o, nil
}

// read decodes data to an image that holds reach at least.
func (f *format) read(data []byte, reach image.Rectangle) (image.Image, error) {
	img, err := f.decode(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s file: %w", f.name, err)
	}
	if paletted, ok := img.(*image.Paletted); ok {
		img = expandPalette(paletted, f.globalPalette(data), reach)
	}
	if !reach.In(img.Bounds()) {
		return nil, fmt.Errorf("%s file: its pixels cover %v, which is less than its header says", f.name, img.Bounds())
	}
	return img, nil
}

// globalPalette returns the palette in a file's header, if there is one.
func (f *format) globalPalette(data []byte) color.Palette {
	config, _ := f.config(bytes.NewReader(data)) // readHeader has seen it succeed
	palette, _ := config.ColorModel.(color.Palette)
	return palette
}
