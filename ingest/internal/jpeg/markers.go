package jpeg

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/ingest/internal/colour"
)

// Markers, from table B.1 of T.81.
const (
	markerTEM   = 0x01
	markerSOF0  = 0xc0
	markerSOF1  = 0xc1
	markerSOF2  = 0xc2
	markerDHT   = 0xc4
	markerRST0  = 0xd0
	markerSOI   = 0xd8
	markerEOI   = 0xd9
	markerSOS   = 0xda
	markerDQT   = 0xdb
	markerDRI   = 0xdd
	markerAPP0  = 0xe0
	markerAPP1  = 0xe1
	markerAPP14 = 0xee
)

const maxComponents = 4

// file is what the marker segments of the open file have said so far.
type file struct {
	rest []byte // not yet read

	width, height int
	progressive   bool
	count         int // of components
	component     [maxComponents]component
	maxH, maxV    int

	quant    [4][]byte             // 64 values of one or two bytes, in zigzag order
	huffman  [huffmanTables][]byte // 16 counts, then the symbols
	interval int                   // MCUs between restart markers, or 0
	scan     scan                  // the latest

	exif           []byte
	jfif, adobe    bool
	adobeTransform byte
}

type component struct {
	id, quantID   byte
	h, v          int // blocks in an MCU
	width, height int // in samples
	quant         block
	begun         bool   // some scan has held it
	final         uint64 // the coefficients whose last bit has come, in zigzag order
}

func (f *file) components() []component { return f.component[:f.count] }

func (f *file) open(data []byte) error {
	if !bytes.HasPrefix(data, []byte(Magic)) {
		return damaged("no start marker")
	}
	f.rest = data[2:]
	more, err := f.nextScan()
	if err == nil && !more {
		return damaged("no image data")
	}
	return err
}

// nextScan reads segments up to and including a scan's header. It reports false
// at the end marker.
func (f *file) nextScan() (bool, error) {
	for {
		marker, body, err := f.nextSegment()
		if err != nil || marker == markerEOI {
			return false, err
		}
		if err := f.readSegment(marker, body); err != nil {
			return false, err
		}
		if marker == markerSOS {
			return true, nil
		}
	}
}

// nextSegment passes over stray bytes between segments, as other decoders do.
func (f *file) nextSegment() (marker byte, body []byte, err error) {
	for {
		i := bytes.IndexByte(f.rest, 0xff)
		if i < 0 || i+1 == len(f.rest) {
			return 0, nil, errCut
		}
		marker, f.rest = f.rest[i+1], f.rest[i+1:]
		switch {
		case marker == markerEOI:
			return marker, nil, nil
		case marker == markerSOI:
			return 0, nil, damaged("a second start marker")
		case marker <= markerTEM, marker == 0xff, marker&^7 == markerRST0:
			continue
		case len(f.rest) < 3:
			return 0, nil, errCut
		}
		end := 1 + max(2, int(binary.BigEndian.Uint16(f.rest[1:])))
		if end > len(f.rest) {
			return 0, nil, errCut
		}
		body, f.rest = f.rest[3:end], f.rest[end:]
		return marker, body, nil
	}
}

func (f *file) readSegment(marker byte, body []byte) error {
	switch marker {
	case markerSOF0, markerSOF1, markerSOF2:
		return f.readFrame(marker == markerSOF2, body)
	case 0xc3, 0xcb, 0xf7: // the last is JPEG-LS
		return unsupported("lossless")
	case 0xc9, 0xca:
		return unsupported("arithmetic-coded")
	case 0xc5, 0xc6, 0xc7, 0xcd, 0xce, 0xcf, 0xde:
		return unsupported("hierarchical")
	case markerDHT:
		return f.readHuffman(body)
	case markerDQT:
		return f.readQuant(body)
	case markerSOS:
		return f.readScan(body)
	case markerDRI:
		if len(body) != 2 {
			return damaged("bad restart interval")
		}
		f.interval = int(binary.BigEndian.Uint16(body))
	case markerAPP0:
		f.jfif = f.jfif || bytes.HasPrefix(body, []byte("JFIF\x00"))
	case markerAPP1:
		if tiff, ok := bytes.CutPrefix(body, []byte("Exif\x00\x00")); ok && f.exif == nil {
			f.exif = tiff
		}
	case markerAPP14:
		if len(body) >= 12 && bytes.HasPrefix(body, []byte("Adobe")) {
			f.adobe, f.adobeTransform = true, body[11]
		}
	}
	return nil
}

func (f *file) readFrame(progressive bool, body []byte) error {
	if f.count != 0 {
		return damaged("a second frame header")
	}
	if len(body) < 6 || len(body) != 6+3*int(body[5]) {
		return damaged("bad frame header")
	}
	f.progressive = progressive
	f.height, f.width = int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
	switch n := body[5]; {
	case body[0] != 8:
		return unsupported(fmt.Sprintf("%d-bit", body[0]))
	case n != 1 && n != 3 && n != 4:
		return unsupported(fmt.Sprintf("%d-component", n))
	case f.width == 0:
		return damaged("a width of zero")
	case f.height == 0:
		return unsupported("height-last (DNL)")
	}
	f.count = int(body[5])
	for i := range f.count {
		spec, c := body[6+3*i:], &f.component[i]
		c.id, c.h, c.v, c.quantID = spec[0], int(spec[1]>>4), int(spec[1]&15), spec[2]
		if c.h < 1 || c.h > 4 || c.v < 1 || c.v > 4 || c.quantID > 3 {
			return damaged("bad component")
		}
		if f.count == 1 { // sampling factors are relative
			c.h, c.v = 1, 1
		}
		f.maxH, f.maxV = max(f.maxH, c.h), max(f.maxV, c.v)
	}
	for i := range f.count {
		c := &f.component[i]
		c.width, c.height = ceilDiv(f.width*c.h, f.maxH), ceilDiv(f.height*c.v, f.maxV)
	}
	return nil
}

func (f *file) readQuant(body []byte) error {
	for len(body) > 0 {
		wide, id := int(body[0]>>4), body[0]&15
		size := 64 << wide
		if wide > 1 || id > 3 || len(body) <= size {
			return damaged("bad quantisation table")
		}
		f.quant[id], body = body[1:1+size], body[1+size:]
	}
	return nil
}

func (f *file) readHuffman(body []byte) error {
	for len(body) > 0 {
		class, id := int(body[0]>>4), int(body[0]&15)
		if class > 1 || id > 3 || len(body) < 17 {
			return damaged("bad Huffman table")
		}
		symbols := 0
		for _, n := range body[1:17] {
			symbols += int(n)
		}
		if symbols > 256 || len(body) < 17+symbols {
			return damaged("bad Huffman table")
		}
		f.huffman[class*firstAC+id], body = body[1:17+symbols], body[17+symbols:]
	}
	return nil
}

// model guesses the colour model as libjpeg does, since T.81 does not store it.
func (f *file) model() colour.Model {
	c := &f.component
	switch {
	case f.count == 1:
		return colour.Grey
	case f.count == 4 && f.adobe && f.adobeTransform != 0:
		return colour.YCCK
	case f.count == 4:
		return colour.CMYK
	case f.jfif:
		return colour.YCbCr
	case f.adobe && f.adobeTransform == 0, !f.adobe && c[0].id == 'R' && c[1].id == 'G' && c[2].id == 'B':
		return colour.RGB
	}
	return colour.YCbCr
}

// complete reports whether every bit of every coefficient has come.
func (f *file) complete() bool {
	for i := range f.count {
		if ^f.component[i].final != 0 {
			return false
		}
	}
	return true
}

// begun reports whether every component has been in a scan.
func (f *file) begun() bool {
	for i := range f.count {
		if !f.component[i].begun {
			return false
		}
	}
	return true
}
