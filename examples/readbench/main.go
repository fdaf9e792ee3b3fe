// Readbench measures how fast a dataset of images becomes batches.
//
//	go run ./examples/readbench -data ~/photos                      # every format, in a table
//	go run ./examples/readbench -data ~/shards -format parquet -json > baseline.json
//	go run ./examples/readbench -data ~/shards -format parquet -baseline baseline.json
//	go run ./examples/readbench -data /scratch/photos -backend slurm -workers 16 # on a compute node
package main

import (
	"context"
	"errors"
	"os"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/backend"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/dataset"
)

func main() {
	cluster.ServeIfWorker(task)
	cli.Main(program)
}

var program = cli.Program{
	Name:  "readbench",
	Usage: "-data PATH [-format F] [-transform train|eval|none] [-float] [-epochs N] [-workers N] [-backend B] [-baseline FILE.json] [-sheet FILE.png] [-json]",
	About: "Measures how fast a dataset of images becomes batches of 32, shuffled unless the transform is none.\n" +
		"Without -format, it converts a folder to each format in turn, in a temporary folder, and compares them.\n" +
		"With -backend, it measures in one worker process there, which asks for as many CPUs as -workers says, or one.",
	Run: run,
}

func run(ctx context.Context, env *cli.Env) error {
	var j job
	j.Data.Flags(env.Flags)
	env.Flags.StringVar(&j.Transform, "transform", "train", "`T` is train (random crop and flip), eval (centre crop) or none (read only)")
	env.Flags.BoolVar(&j.Float, "float", false, "make normalised float32 pixels, not uint8")
	env.Flags.IntVar(&j.Epochs, "epochs", 3, "read the data `N` times")
	env.Flags.IntVar(&j.Workers, "workers", 0, "decode on `N` goroutines (default one for each CPU)")
	baselineFile := env.Flags.String("baseline", "", "fail if slower than the -json output in `FILE` by more than the noise")
	sheetFile := env.Flags.String("sheet", "", "draw the first batch in the PNG `FILE`")
	benchstat := env.Flags.Bool("benchstat", false, "print a line for each epoch, as benchstat reads them")
	choice := backend.Flags(env.Flags, here)
	choice.SharedFlag()
	env.JSONFlag()
	if err := env.Parse(); err != nil {
		return err
	}
	j.Sheet = *sheetFile != ""
	if err := j.check(); err != nil {
		return err
	}
	baseline, err := readBaseline(*baselineFile, j)
	if err != nil {
		return cli.BadInput(err)
	}

	out, err := j.runOn(ctx, choice, env.Progress)
	if err != nil {
		return err
	}
	if j.Sheet { // if this fails, the measurement is still printed
		err = cli.BadInput(os.WriteFile(*sheetFile, out.Sheet, 0o666))
	}
	verdict := out.compare(baseline)
	text := out.text()
	if *benchstat {
		text = out.benchmarks()
	}
	return errors.Join(env.Result(out.json(), "%s", text), verdict, err)
}

func (j job) check() error {
	_, known := transforms[j.Transform]
	switch {
	case j.Data.Path == "":
		return cli.Usagef("-data is required")
	case !known:
		return cli.Usagef("-transform %q is none of train, eval, none", j.Transform)
	case j.Transform == "none" && (j.Float || j.Sheet):
		return cli.Usagef("-transform none makes no pixels for -float or -sheet")
	case j.Epochs < 1 || j.Workers < 0:
		return cli.Usagef("-epochs and -workers must be positive")
	}
	for _, format := range j.formats() {
		if err := dataset.CheckFormat(format); err != nil {
			return cli.Usagef("%v", err)
		}
	}
	return nil
}
