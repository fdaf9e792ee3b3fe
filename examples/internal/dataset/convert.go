package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/ingest/webdataset"
)

// A copier calls write for each image of a folder, with its position and its file's name.
type copier func(write func(i int, name string, image vision.Image) error) error

// Convert writes the images of a folder into dir in another format, undecoded and in order, and returns the Spec that
// opens them. For the format [Folder] that is d's own. If it fails, it leaves no files.
func (d *Dataset) Convert(ctx context.Context, format, dir string) (Spec, error) {
	folder, ok := d.source.(*imagefolder.Source)
	if err := CheckFormat(format); err != nil || !ok {
		return Spec{}, cmp.Or(err, errors.New("only a folder can be converted"))
	}
	if format == Folder {
		return d.Spec, nil
	}
	write := map[string]func(string, copier) error{
		Parquet: writeParquet, TFRecord: writeTFRecord, WebDataset: writeWebDataset, MDS: writeMDS,
	}[format]
	return Spec{Path: dir, Format: format}, write(dir, func(write func(int, string, vision.Image) error) error {
		i := 0
		for image, err := range ingest.Records(ctx, folder) {
			if err == nil {
				err = write(i, folder.Parts()[i].Name, image)
			}
			if i++; err != nil {
				return err
			}
		}
		return nil
	})
}

// finish closes a writer, unless writing has failed.
func finish(w interface {
	Close() error
	Discard()
}, err error,
) error {
	if err != nil {
		w.Discard()
		return err
	}
	return w.Close()
}

func writeTFRecord(dir string, each copier) error {
	w, err := tfrecord.Create(dir, tfrecord.WriterOptions{})
	if err != nil {
		return err
	}
	var b tfrecord.Builder
	return finish(w, each(func(_ int, _ string, image vision.Image) error {
		b.Reset()
		b.Bytes("image", image.Data)
		b.Int64s("label", image.Label)
		return w.Write(b.Example())
	}))
}

func writeWebDataset(dir string, each copier) error {
	w, err := webdataset.Create(dir, webdataset.WriterOptions{})
	if err != nil {
		return err
	}
	return finish(w, each(func(i int, name string, image vision.Image) error {
		extension := strings.ToLower(strings.TrimPrefix(path.Ext(name), "."))
		if extension == "jpeg" || !slices.Contains(imageExtensions, extension) {
			extension = "jpg"
		}
		return w.Write(fmt.Sprintf("%09d", i),
			webdataset.Field{Name: "cls", Data: strconv.AppendInt(nil, image.Label, 10)},
			webdataset.Field{Name: extension, Data: image.Data})
	}))
}

func writeMDS(dir string, each copier) error {
	w, err := mds.Create(dir, []mds.Column{{Name: "image", Encoding: "bytes"}, {Name: "label", Encoding: "int"}}, mds.WriterOptions{})
	if err != nil {
		return err
	}
	return finish(w, each(func(_ int, _ string, image vision.Image) error { return w.Write(image.Data, image.Label) }))
}

// writeParquet writes one file, whose row groups are the parts that the other formats' shards are.
func writeParquet(dir string, each copier) error {
	type row struct {
		Image []byte `parquet:"image,plain"`
		Label int64  `parquet:"label"`
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(dir, "part-00000.parquet"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	// The least and the greatest photo of each page would be as large as the pages themselves.
	w := parquetgo.NewGenericWriter[row](f, parquetgo.MaxRowsPerRowGroup(100),
		parquetgo.SkipPageBounds("image"), parquetgo.DataPageStatistics(false))
	err = each(func(_ int, _ string, image vision.Image) error {
		_, err := w.Write([]row{{image.Data, image.Label}})
		return err
	})
	if err = cmp.Or(err, w.Close(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
