package parquet_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"testing/fstest"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/parquet"
)

// pets returns a small partitioned dataset. A program would use os.DirFS, or a bucket.
func pets() fs.FS {
	type row struct {
		Image   []byte  `parquet:"image"`
		Species string  `parquet:"species"`
		Box     []int32 `parquet:"box,list"`
	}
	var file bytes.Buffer
	if err := parquetgo.Write(&file, []row{{[]byte("woof"), "dog", []int32{3, 4}}, {[]byte("miaow"), "cat", nil}}); err != nil {
		log.Fatal(err)
	}
	return fstest.MapFS{"year=2026/part-0.parquet": {Data: file.Bytes()}}
}

func ExampleOpen() {
	ctx, fsys := context.Background(), pets()

	type photo struct {
		Image []byte
		Kind  string `parquet:"species"`
		Year  int    // from the folder year=2026
	}
	photos, err := parquet.Open[photo](ctx, fsys, parquet.Options{})
	if err != nil {
		log.Fatal(err)
	}
	loader, err := ingest.NewLoader(photos, ingest.Slices[photo](), ingest.Options{BatchSize: 32})
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range loader.Epoch(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		for _, p := range batch.Data {
			fmt.Println(p.Year, p.Kind, len(p.Image))
		}
		batch.Release()
	}
	// Output:
	// 2026 dog 4
	// 2026 cat 5
}

func ExampleRow() {
	ctx, fsys := context.Background(), pets()

	rows, err := parquet.Open[parquet.Row](ctx, fsys, parquet.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for row, err := range ingest.Records(ctx, rows) {
		if err != nil {
			log.Fatal(err)
		}
		species, _ := row.Get("species")
		line, _ := json.Marshal(row)
		fmt.Println(species, string(line))
	}
	// Output:
	// dog {"image":"d29vZg==","species":"dog","box":[3,4],"year":2026}
	// cat {"image":"bWlhb3c=","species":"cat","box":[],"year":2026}
}

func ExampleClasses() {
	ctx, fsys := context.Background(), pets()
	type image struct {
		Data          []byte
		Height, Width int
		Label         int64
	}

	classes, err := parquet.Classes(ctx, fsys, "species", parquet.Options{})
	if err != nil {
		log.Fatal(err)
	}
	images, err := parquet.Open[image](ctx, fsys, parquet.Options{
		Fields:  map[string]string{"Data": "image", "Label": "species", "Height": "-", "Width": "-"},
		Classes: map[string][]string{"species": classes},
	})
	if err != nil {
		log.Fatal(err)
	}
	for img, err := range ingest.Records(ctx, images) {
		fmt.Println(img.Label, classes[img.Label], err)
	}
	// Output:
	// 1 dog <nil>
	// 0 cat <nil>
}

func ExampleColumns() {
	fmt.Println(parquet.Columns(context.Background(), pets(), parquet.Options{}))
	// Output: [{image binary} {species string} {box list<int32>} {year int32}] <nil>
}
