// Inspect shows what a loader would see: a dataset's records as lines of JSON, or one image's pixels as a PNG file.
package main

import (
	"context"
	"strings"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/dataset"
)

func main() { cli.Main(program) }

var program = cli.Program{
	Name:  "inspect",
	Usage: "-format F PATH | -image FILE -png OUT [-transform none|eval|X,Y,W,H]",
	About: "Prints each record of the file, folder, glob or bucket URL at PATH as a line of JSON, in file order, with " +
		"bytes in base64. Damage is reported on standard error, and the records after it are still printed.\n\n" +
		"With -image, writes the RGB pixels that a batch would hold for one file.",
	Run: run,
}

func run(ctx context.Context, env *cli.Env) error {
	format := env.Flags.String("format", "", "the format `F` of PATH: "+strings.Join(dataset.Formats, ", "))
	image := env.Flags.String("image", "", "decode the image in `FILE`")
	png := env.Flags.String("png", "", "write the image's pixels to `OUT`")
	transform := env.Flags.String("transform", "none", "`T` is none, eval, or X,Y,W,H: a box to crop, then resize to 224x224")
	if _, err := env.ParseArgs(); err != nil {
		return err
	}
	args, err := env.Files()
	switch {
	case err != nil:
		return err
	case *format != "" && len(args) > 1:
		return cli.Usagef("give one PATH: put a glob in quotes")
	case *format != "" && len(args) == 1 && *image == "" && *png == "":
		return printRecords(ctx, env, *format, args[0])
	case *format == "" && len(args) == 0 && *image != "" && *png != "":
		return writePixels(ctx, *image, *transform, *png)
	default:
		return cli.Usagef("give either -format and a PATH, or -image and -png")
	}
}
