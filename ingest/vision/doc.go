// Package vision turns encoded or raw images into batches of pixels.
//
//	batcher := vision.Batches(vision.Train(224), vision.Options{})
//	loader, err := ingest.NewLoader(photos, batcher, ingest.Options{BatchSize: 32, Shuffle: true})
//
// A transform chooses a crop of each image and scales it, with torchvision's
// geometry and Pillow's antialiased bilinear filter. It sees the image upright:
// as its Exif orientation says that it should be shown. Pixels are RGB; alpha is
// dropped, and 16-bit samples keep their high byte.
//
// JPEG files have a decoder of their own, which computes only the crop. The
// index remembers where each file's rows start, so that later epochs need not
// even read their way to the crop. It holds no pixels, and changes none.
package vision
