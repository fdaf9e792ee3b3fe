package png

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
)

// Magic is how every PNG file starts, even one that was copied as text.
const Magic = "\x89PNG"

const signature = Magic + "\r\n\x1a\n"

var errCut = fmt.Errorf("PNG file is cut short: %w", io.ErrUnexpectedEOF)

func damaged(format string, args ...any) error {
	return fmt.Errorf("PNG file is damaged: "+format, args...)
}

// A Header is what a file says besides its pixels.
type Header struct {
	Width, Height int
	// Exif is the TIFF structure in the file's eXIf chunk, or nil.
	Exif []byte
}

// The colour types.
const (
	grey      = 0
	rgb       = 2
	indexed   = 3
	greyAlpha = 4
	rgbAlpha  = 6
)

var layouts = map[byte]struct {
	samples int // in a pixel
	depths  []int
}{
	grey:      {1, []int{1, 2, 4, 8, 16}},
	rgb:       {3, []int{8, 16}},
	indexed:   {1, []int{1, 2, 4, 8}},
	greyAlpha: {2, []int{8, 16}},
	rgbAlpha:  {4, []int{8, 16}},
}

// file is what the chunks of a file say.
type file struct {
	Header
	colourType     byte
	samples, depth int
	interlaced     bool
	palette        []byte
}

// readChunks reads all of data, and appends the compressed pixels to deflated.
func (f *file) readChunks(deflated, data []byte) ([]byte, error) {
	rest, ok := bytes.CutPrefix(data, []byte(signature))
	if !ok && len(data) >= len(signature) {
		return deflated, damaged("its line endings were changed")
	}
	for ok && len(rest) >= 12 {
		size := int64(binary.BigEndian.Uint32(rest))
		if size > int64(len(rest)-12) {
			break
		}
		kind, body := rest[4:8], rest[8:8+size]
		critical := kind[0]&0x20 == 0
		if critical && crc32.ChecksumIEEE(rest[4:8+size]) != binary.BigEndian.Uint32(rest[8+size:]) {
			return deflated, damaged("the checksum of a chunk %q is wrong", kind)
		}
		switch rest = rest[12+size:]; {
		case string(kind) == "CgBI":
			return deflated, fmt.Errorf("a PNG file optimised for iOS: %w", errors.ErrUnsupported)
		case (string(kind) == "IHDR") != (f.samples == 0):
			return deflated, damaged("it does not start with its one header")
		case f.samples == 0:
			if err := f.readHeader(body); err != nil {
				return deflated, err
			}
		case string(kind) == "PLTE":
			f.palette = body
		case string(kind) == "eXIf":
			f.Exif = body
		case string(kind) == "IDAT":
			deflated = append(deflated, body...)
		case string(kind) == "IEND":
			return deflated, nil
		}
	}
	return deflated, errCut
}

func (f *file) readHeader(body []byte) error {
	if len(body) != 13 {
		return damaged("a header of %d bytes", len(body))
	}
	width, height := binary.BigEndian.Uint32(body), binary.BigEndian.Uint32(body[4:])
	f.depth, f.colourType, f.interlaced = int(body[8]), body[9], body[12] == 1
	layout := layouts[f.colourType]
	switch compression, filtering, interlacing := body[10], body[11], body[12]; {
	case max(width, height) > math.MaxInt32:
		return damaged("a size of %dx%d", width, height)
	case !slices.Contains(layout.depths, f.depth):
		return damaged("colour type %d with %d bits", f.colourType, f.depth)
	case compression != 0 || filtering != 0 || interlacing > 1:
		return damaged("an unknown method of compression, filtering or interlacing")
	}
	f.Width, f.Height, f.samples = int(width), int(height), layout.samples
	return nil
}

// rowBytes is the size of a row of so many pixels.
func (f *file) rowBytes(pixels int) int { return (pixels*f.samples*f.depth + 7) / 8 }
