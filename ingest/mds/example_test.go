package mds_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/mds"
)

func ExampleOpen() {
	ctx := context.Background()
	samples, err := mds.Open(ctx, os.DirFS("testdata/pil"), mds.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(samples.Columns())
	for sample, err := range ingest.Records(ctx, samples) {
		if err != nil {
			log.Fatal(err)
		}
		image, err := sample.Field("image").Image()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(image.Width, image.Height)
	}
	// Output:
	// [{image pil} {label int}]
	// 3 2
	// 3 3
	// 3 4
	// 3 5
}

func ExampleCreate() {
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		log.Fatal(err)
	}
	columns := []mds.Column{{Name: "caption", Encoding: "str"}, {Name: "stars", Encoding: "uint8"}}
	w, err := mds.Create(dir, columns, mds.WriterOptions{Compression: mds.Zstd})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Write("a mill by a stream", 5))
	fmt.Println(w.Write("a better mill", 500))
	fmt.Println(w.Close(), os.RemoveAll(dir))
	// Output:
	// <nil>
	// mds: column "stars" (uint8): cannot hold 500
	// <nil> <nil>
}
