package ingesttest

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"testing/fstest"
)

// distinctPhotos is how many pictures Photos draws. Each takes a few milliseconds.
const distinctPhotos = 61

// Photos returns a folder of n JPEG files, dealt in turn into so many class
// folders: class000/0000000.jpg, class001/0000001.jpg and so on. The same seed
// gives the same bytes. After the first 61 the pictures repeat, and share memory.
//
// They have shapes and grain, and vary in size around 300 by 300 pixels, but
// are smaller and simpler than real photos: do not quote speeds measured on them.
func Photos(n, classes int, seed uint64) fstest.MapFS {
	folder := make(fstest.MapFS, n)
	var pictures [distinctPhotos][]byte
	for i := range n {
		if i < distinctPhotos {
			pictures[i] = photo(rand.New(rand.NewPCG(seed, uint64(i))))
		}
		name := fmt.Sprintf("class%03d/%07d.jpg", i%max(classes, 1), i)
		folder[name] = &fstest.MapFile{Data: pictures[i%distinctPhotos], Mode: 0o444}
	}
	return folder
}

// photo draws discs on a shaded, grainy ground.
func photo(r *rand.Rand) []byte {
	width, height := 240+r.IntN(160), 240+r.IntN(120)
	img := image.NewYCbCr(image.Rect(0, 0, width, height), image.YCbCrSubsampleRatio444)
	for shape := range 12 {
		cx, cy, radius := r.IntN(width), r.IntN(height), 15+r.IntN(60)
		if shape == 0 {
			radius = width + height
		}
		luma, cb, cr := 30+r.IntN(140), uint8(80+r.IntN(96)), uint8(80+r.IntN(96))
		for y := max(cy-radius, 0); y < min(cy+radius, height); y++ {
			for x := max(cx-radius, 0); x < min(cx+radius, width); x++ {
				if (x-cx)*(x-cx)+(y-cy)*(y-cy) < radius*radius {
					i := y*width + x
					img.Y[i], img.Cb[i], img.Cr[i] = uint8(luma+(x+y)/16+int(r.Uint32()%16)), cb, cr
				}
			}
		}
	}
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, img, &jpeg.Options{Quality: 90}); err != nil {
		panic(err) // it fails only on a huge image or a failing writer
	}
	return encoded.Bytes()
}
