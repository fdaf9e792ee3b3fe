package millrace_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/soak"
)

// Loads photos for fifty epochs, and judges whether anything keeps growing.
func Example() {
	ctx, folder := context.Background(), ingesttest.Photos(1000, 10, 1) // or os.DirFS(path)

	photos, err := imagefolder.Open(ctx, folder, imagefolder.Options{})
	if err != nil {
		log.Fatal(err)
	}
	loader, err := ingest.NewLoader(photos, vision.Batches(vision.Train(224), vision.Options{}), ingest.Options{Shuffle: true})
	if err != nil {
		log.Fatal(err)
	}
	report, err := soak.Run(ctx, func(ctx context.Context, epoch int) error {
		for batch, err := range loader.Epoch(ctx, epoch) {
			if err != nil {
				return err
			}
			step(batch.Data.Pixels, batch.Data.Labels)
			batch.Release()
		}
		return nil
	}, soak.Options{Iterations: 50})
	fmt.Println(report)
	if err != nil {
		log.Fatal(err) // says what grows, how fast, and where it comes from
	}
}

func step([]uint8, []int64) {}
