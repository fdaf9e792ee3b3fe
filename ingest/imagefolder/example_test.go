package imagefolder_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/millrace/millrace/ingest/imagefolder"
)

// The validation set has no cats, and its dogs are still class 1.
func ExampleOpen() {
	ctx := context.Background()
	fsys := fstest.MapFS{"train/cat/1.jpg": {}, "train/dog/2.jpg": {}, "val/dog/3.jpg": {}} // or os.DirFS(dir)

	train, err := imagefolder.Open(ctx, fsys, imagefolder.Options{Path: "train"})
	if err != nil {
		log.Fatal(err)
	}
	val, err := imagefolder.Open(ctx, fsys, imagefolder.Options{Path: "val", Classes: train.Classes()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(train.Classes(), val.Parts()[0].Name, val.Label(0))
	// Output: [cat dog] val/dog/3.jpg 1
}
