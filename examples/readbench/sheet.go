package main

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/png"

	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest/vision"
)

const sheetColumns = 8

// drawSheet returns the first batch as a PNG. The same seed gives the same batch
// again, so the drawing stays out of the timed epochs.
func (j job) drawSheet(ctx context.Context, data *dataset.Dataset) ([]byte, error) {
	batches := vision.Batches(transforms[j.Transform], vision.Options{ChannelsLast: true, NoIndex: true})
	loader, err := dataset.NewLoader(data, batches, j.options())
	if err != nil {
		return nil, err
	}
	for batch, err := range loader.Epoch(ctx, 0) {
		if err != nil {
			return nil, err
		}
		rows := (batch.Len + sheetColumns - 1) / sheetColumns
		sheet := image.NewRGBA(image.Rect(0, 0, min(batch.Len, sheetColumns)*side, rows*side))
		for i := range batch.Len * side * side {
			tile, y, x, rgb := i/(side*side), i/side%side, i%side, batch.Data.Pixels[3*i:]
			sheet.SetRGBA(tile%sheetColumns*side+x, tile/sheetColumns*side+y, color.RGBA{rgb[0], rgb[1], rgb[2], 0xff})
		}
		var encoded bytes.Buffer
		err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, sheet)
		return encoded.Bytes(), err
	}
	return nil, errors.New("there is no batch to draw")
}
