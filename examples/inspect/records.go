package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/parquet"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/webdataset"
)

func printRecords(ctx context.Context, env *cli.Env, format, path string) error {
	if err := dataset.CheckFormat(format); err != nil {
		return cli.Usagef("%v", err)
	}
	place, err := dataset.Locate(ctx, path)
	if err != nil {
		return cli.BadInput(err)
	}
	defer place.Close()

	p := &printer{env: env, out: bufio.NewWriterSize(env.Stdout, 64<<10)}
	if err := p.open(ctx, format, place); err != nil && ctx.Err() == nil {
		return cli.BadInput(fmt.Errorf("%s: %w", path, err))
	}
	if err := cmp.Or(cli.OutputError(p.out.Flush()), ctx.Err()); err != nil || p.losses == 0 {
		return err
	}
	return cli.BadInput(fmt.Errorf("%s could not be read in full (records printed: %d; losses: %d)", path, p.printed, p.losses))
}

type printer struct {
	env             *cli.Env
	out             *bufio.Writer // its first error sticks
	printed, losses int
}

// open prints a dataset, and fails only if it cannot be opened.
func (p *printer) open(ctx context.Context, format string, place *dataset.Place) error {
	switch fsys, path := place.FS, place.Path; format {
	case dataset.Parquet:
		source, err := parquet.Open[parquet.Row](ctx, fsys, parquet.Options{Path: path})
		return printAll(ctx, p, source, err, func(row parquet.Row) (object, error) { return row, nil })
	case dataset.TFRecord:
		source, err := tfrecord.Open(ctx, fsys, tfrecord.Options{Path: path})
		return printAll(ctx, p, source, err, describeExample)
	case dataset.WebDataset:
		source, err := webdataset.Open(ctx, fsys, webdataset.Options{Path: path})
		return printAll(ctx, p, source, err, describeMembers)
	case dataset.MDS:
		source, err := mds.Open(ctx, fsys, mds.Options{Path: path})
		return printAll(ctx, p, source, err, describeColumns)
	default:
		notes := slog.New(slog.NewTextHandler(p.env.Stderr, nil))
		source, err := imagefolder.Open(ctx, fsys, imagefolder.Options{Path: path, Logger: notes})
		if err != nil {
			return err
		}
		classes := source.Classes()
		for i, part := range source.Parts() {
			if ctx.Err() != nil || !p.print(describeFile(part.Name, source.Label(i), classes), nil) {
				break
			}
		}
		return nil
	}
}

func printAll[T any](ctx context.Context, p *printer, source ingest.Source[T], err error, describe func(T) (object, error)) error {
	if err != nil {
		return err
	}
	for record, err := range ingest.Records(ctx, source) {
		var line object
		if err == nil {
			if line, err = describe(record); err != nil {
				err = fmt.Errorf("after line %d: %w", p.printed, err)
			}
		}
		if ctx.Err() != nil || !p.print(line, err) {
			break
		}
	}
	return nil
}

// print prints a record, or else the reason why there is none, and reports whether printing can go on.
func (p *printer) print(line object, err error) bool {
	var text []byte
	if err == nil {
		text, err = json.Marshal(line)
	}
	if err != nil {
		p.losses++
		flushErr := p.out.Flush()
		p.env.Notef("%v", err)
		return flushErr == nil
	}
	if p.printed++; p.printed%256 == 0 {
		p.env.Progress("%d records", p.printed)
	}
	_, err = p.out.Write(append(text, '\n'))
	return err == nil
}
