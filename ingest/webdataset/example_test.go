package webdataset_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/ingest/webdataset"
)

func Example() {
	ctx := context.Background()
	fsys := fstest.MapFS{"train-0.tar": {Data: shard()}} // or os.DirFS(dir)
	samples, err := webdataset.Open(ctx, fsys, webdataset.Options{Path: "train-*.tar"})
	if err != nil {
		log.Fatal(err)
	}

	toImage := func(_ context.Context, _ ingest.Key, sample webdataset.Sample) (vision.Image, error) {
		photo, photoErr := sample.Bytes("jpg", "png")
		label, labelErr := sample.Int64("cls")
		return vision.Image{Data: photo, Label: label}, cmp.Or(photoErr, labelErr)
	}
	batcher := ingest.Map(toImage, vision.Batches(vision.Eval(224), vision.Options{}))
	loader, err := ingest.NewLoader(samples, batcher, ingest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range loader.Epoch(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Data.Shape(), batch.Data.Labels)
	}
	// Output: [1 3 224 224] [7]
}

func shard() []byte {
	photo := ingesttest.Photos(1, 1, 1)["class000/0000000.jpg"].Data
	var file bytes.Buffer
	w, err := webdataset.NewWriter(&file, webdataset.WriterOptions{})
	if err != nil {
		log.Fatal(err)
	}
	err = w.Write("0001", webdataset.Field{Name: "jpg", Data: photo}, webdataset.Field{Name: "cls", Data: []byte("7")})
	if err := cmp.Or(err, w.Close()); err != nil {
		log.Fatal(err)
	}
	return file.Bytes()
}
