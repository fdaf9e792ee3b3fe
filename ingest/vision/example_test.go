package vision_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
)

func Example() {
	ctx := context.Background()
	dir := ingesttest.Photos(34, 2, 1) // in a program, os.DirFS(path)

	photos, err := imagefolder.Open(ctx, dir, imagefolder.Options{})
	if err != nil {
		log.Fatal(err)
	}
	batcher := vision.Batches(vision.Train(224), vision.Options{Normalize: vision.ImageNet()})
	loader, err := ingest.NewLoader(photos, batcher, ingest.Options{BatchSize: 32, Shuffle: true})
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range loader.Epoch(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Data.Shape(), len(batch.Data.Floats))
		batch.Release()
	}
	// Output:
	// [32 3 224 224] 4816896
	// [2 3 224 224] 301056
}

func ExampleDecode() {
	redAndBlue := vision.Image{Height: 1, Width: 2, Data: []byte{200, 0, 0, 0, 0, 200}}
	batch, err := vision.Decode(redAndBlue, vision.Whole(), vision.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v %v\n", batch.Shape(), batch.Pixels)
	// Output: [1 3 1 2] [200 0 0 0 0 200]
}
