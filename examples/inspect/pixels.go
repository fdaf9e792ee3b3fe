package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"image"
	"image/png"
	"os"
	"strconv"
	"strings"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/ingest/vision"
)

const size = 224

func writePixels(ctx context.Context, file, transformName, out string) error {
	transform, err := parseTransform(transformName)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return cli.BadInput(err)
	}
	batch, err := vision.Decode(vision.Image{Data: data}, transform, vision.Options{ChannelsLast: true})
	if err != nil {
		return cli.BadInput(fmt.Errorf("%s: %w", file, err))
	}
	picture := image.NewRGBA(image.Rect(0, 0, batch.Width, batch.Height))
	for i := range batch.Width * batch.Height {
		copy(picture.Pix[4*i:], batch.Pixels[3*i:3*i+3])
		picture.Pix[4*i+3] = 0xff
	}
	var encoded bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	if err := cmp.Or(encoder.Encode(&encoded, picture), ctx.Err()); err != nil {
		return err
	}
	return cli.BadInput(os.WriteFile(out, encoded.Bytes(), 0o666))
}

func parseTransform(name string) (vision.Transform, error) {
	switch name {
	case "none":
		return vision.Whole(), nil
	case "eval":
		return vision.Eval(size), nil
	}
	var box []int
	for word := range strings.SplitSeq(name, ",") {
		n, err := strconv.ParseUint(strings.TrimSpace(word), 10, 30)
		if err != nil {
			box = nil
			break
		}
		box = append(box, int(n))
	}
	if len(box) != 4 || box[2] == 0 || box[3] == 0 {
		return nil, cli.Usagef("-transform %q is not none, eval, or a box X,Y,W,H in whole pixels", name)
	}
	return vision.Crop(image.Rect(box[0], box[1], box[0]+box[2], box[1]+box[3]), size), nil
}
