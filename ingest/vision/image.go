package vision

// An Image is one record for [Batches]: a picture and its label.
type Image struct {
	// Data is an encoded file (JPEG, PNG, GIF, WebP, BMP or TIFF, told by its
	// content) or, if Height and Width are set, raw rows of interleaved RGB.
	Data []byte
	// Height and Width are the size of raw pixels, and zero for an encoded file.
	Height, Width int
	// Label is copied to [Batch.Labels].
	Label int64
}
