// Package exif reads an image's orientation.
package exif

import (
	"bytes"
	"encoding/binary"
)

// An Orientation says how to turn stored pixels upright: mirror them, and then
// transpose them. The zero value leaves them as they are.
type Orientation struct {
	MirrorX, MirrorY, Transpose bool
}

// orientations is indexed by the value of the tag.
var orientations = [...]Orientation{
	2: {MirrorX: true},
	3: {MirrorX: true, MirrorY: true},
	4: {MirrorY: true},
	5: {Transpose: true},
	6: {MirrorY: true, Transpose: true},
	7: {MirrorX: true, MirrorY: true, Transpose: true},
	8: {MirrorX: true, Transpose: true},
}

// FromTIFF reads the orientation from a TIFF file, or from Exif data, which has
// the same structure. Metadata that is missing or damaged means upright, as it
// does to every viewer.
func FromTIFF(tiff []byte) Orientation {
	const orientationTag, typeLong, entrySize = 0x112, 4, 12
	tiff = bytes.TrimPrefix(tiff, []byte("Exif\x00\x00"))
	if len(tiff) < 8 {
		return Orientation{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := from(tiff, uint64(order.Uint32(tiff[4:])))
	if len(directory) < 2 {
		return Orientation{}
	}
	entries := directory[2:]
	for n := order.Uint16(directory); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if order.Uint16(entries) != orientationTag {
			continue
		}
		value := uint32(order.Uint16(entries[8:]))
		if order.Uint16(entries[2:]) == typeLong {
			value = order.Uint32(entries[8:])
		}
		if value < uint32(len(orientations)) {
			return orientations[value]
		}
	}
	return Orientation{}
}

// FromWebP reads the orientation from a WebP file's EXIF chunk.
func FromWebP(file []byte) Orientation {
	for chunk := from(file, 12); len(chunk) >= 8; chunk = from(chunk, (9+uint64(binary.LittleEndian.Uint32(chunk[4:])))&^1) {
		if string(chunk[:4]) == "EXIF" {
			return FromTIFF(chunk[8:])
		}
	}
	return Orientation{}
}

// from is data[offset:], or empty if offset is past the end.
func from(data []byte, offset uint64) []byte { return data[min(offset, uint64(len(data))):] }
