package vision

import (
	"image"

	"github.com/millrace/millrace/ingest"
)

// CropOf returns the box that t takes from an image of this size.
func CropOf(t Transform, size image.Point, seed uint64) (box image.Rectangle, flipped bool) {
	v, _ := t.view(size, seed)
	return image.Rect(v.X.Lo, v.Y.Lo, v.X.Hi, v.Y.Hi), v.X.Reverse
}

// IndexOf returns the number of records in a batcher's index, and its size in bytes.
func IndexOf(b ingest.Batcher[Image, *Batch]) (records, size int) {
	x := b.(*batcher).index
	return x.used, cap(x.entries) + 4*cap(x.slots)
}
