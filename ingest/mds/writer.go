package mds

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace/millrace/ingest/internal/shards"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// A Compression covers a whole shard.
type Compression string

// The compressions. The zero value is none.
const (
	Zstd Compression = "zstd"
	Gzip Compression = "gz"
)

// WriterOptions says how to write a dataset.
type WriterOptions struct {
	Compression Compression
	// ShardSize is the size in bytes, before compression, that each shard is kept within, unless one sample is larger.
	// The default is 64 MiB, and the format allows less than 4 GiB. A Writer holds one shard in memory.
	ShardSize int64
}

// A Writer writes samples. It is not safe for concurrent use. A sample that is refused for its values leaves the
// Writer usable; after any other error every call fails.
type Writer struct {
	out    *shards.Set
	codec  stream.Codec
	schema schema
	order  []int // for each column of schema, its position among the caller's
	config shardConfig
	header []byte // config as JSON
	index  index

	samples []byte   // of the shard in hand
	ends    []uint32 // of each of those
}

// Create returns a Writer of a dataset in dir, which it creates if need be. The shards and their index appear there on
// Close, and not before. A folder that already has either is refused.
func Create(dir string, columns []Column, opts WriterOptions) (*Writer, error) {
	w := &Writer{index: index{Shards: []shardInfo{}, Version: version}}
	if err := w.configure(columns, opts); err != nil {
		return nil, wrap(err)
	}
	var err error
	if w.out, err = shards.ToFolder(dir, "shard.", indexName); err != nil {
		return nil, wrap(err)
	}
	return w, nil
}

func (w *Writer) configure(columns []Column, opts WriterOptions) (err error) {
	limit := cmp.Or(opts.ShardSize, shards.DefaultSize)
	if limit < 0 || limit > math.MaxUint32 {
		return fmt.Errorf("a shard size of %d bytes is not between 0 and 4 GiB", limit)
	}
	if len(columns) == 0 {
		return errors.New("a dataset needs a column")
	}
	w.config = shardConfig{Format: "mds", Hashes: []string{}, SizeLimit: &limit, Version: version}
	if opts.Compression != "" {
		w.config.Compression = new(string(opts.Compression))
	}
	if w.codec, err = parseCompression(w.config.Compression); err != nil {
		return err
	}
	for i := range columns {
		w.order = append(w.order, i)
	}
	slices.SortFunc(w.order, func(a, b int) int { return strings.Compare(columns[a].Name, columns[b].Name) })
	for _, i := range w.order {
		c, err := parseColumn(columns[i])
		switch {
		case err != nil:
			return err
		case !c.writable():
			return fmt.Errorf("column %q: cannot write the encoding %q", c.Name, c.Encoding)
		case slices.Contains(w.config.Names, c.Name):
			return fmt.Errorf("column %q is given twice", c.Name)
		}
		w.schema.add(c)
		size := &c.size
		if c.size == variable {
			size = nil
		}
		w.config.Names = append(w.config.Names, c.Name)
		w.config.Encodings = append(w.config.Encodings, c.Encoding)
		w.config.Sizes = append(w.config.Sizes, size)
	}
	w.header, err = pythonJSON(w.config)
	return err
}

// pythonJSON sorts and spaces its output as Mosaic's writer does, so that the same samples give the same files.
func pythonJSON(value any) ([]byte, error) {
	var sorted map[string]any // every number is below 2^32, so it survives being a float
	text, err := json.Marshal(value)
	if err = cmp.Or(err, json.Unmarshal(text, &sorted)); err != nil {
		return nil, err
	}
	lines, err := json.MarshalIndent(sorted, "", "")
	return []byte(strings.NewReplacer(",\n", ", ", "\n", "").Replace(string(lines))), err
}

// Write adds a sample: a value for each column, in the order given to [Create]. A number may be of any Go type, if it
// fits; "str" takes a string; "bytes", "jpeg" and "png" take []byte; "json" takes what [json.Marshal] does; "pil" takes
// [Pixels], and "ndarray" an [Array].
func (w *Writer) Write(values ...any) error {
	if err := w.out.Err(); err != nil {
		return wrap(err)
	}
	start := len(w.samples)
	samples, err := w.appendSample(w.samples, values)
	if err != nil {
		return wrap(err)
	}
	if w.shardSize(1, len(samples)-start) > math.MaxUint32 {
		return fmt.Errorf("mds: a sample of %d bytes is too large for a shard", len(samples)-start)
	}
	if len(w.ends) > 0 && w.shardSize(len(w.ends)+1, len(samples)) > *w.config.SizeLimit {
		w.flush()
		samples = samples[:copy(samples, samples[start:])]
	}
	w.samples, w.ends = samples, append(w.ends, uint32(len(samples)))
	return wrap(w.out.Err())
}

func (w *Writer) appendSample(b []byte, values []any) (_ []byte, err error) {
	if len(values) != len(w.order) {
		return nil, fmt.Errorf("%d values for %d columns", len(values), len(w.order))
	}
	sizes := len(b)
	b = append(b, make([]byte, 4*w.schema.variables)...)
	for i := range w.schema.columns {
		c, start := &w.schema.columns[i], len(b)
		if b, err = c.append(b, values[w.order[i]]); err != nil {
			return nil, fmt.Errorf("column %q (%s): %w", c.Name, c.Encoding, err)
		}
		if c.size == variable {
			binary.LittleEndian.PutUint32(b[sizes:], uint32(len(b)-start))
			sizes += 4
		}
	}
	return b, nil
}

func (w *Writer) shardSize(samples, bytes int) int64 {
	return int64(offsetSize*(samples+2) + len(w.header) + bytes)
}

// flush writes the shard in hand.
func (w *Writer) flush() {
	first := uint32(w.shardSize(len(w.ends), 0))
	table := binary.LittleEndian.AppendUint32(nil, uint32(len(w.ends)))
	table = binary.LittleEndian.AppendUint32(table, first)
	for _, end := range w.ends {
		table = binary.LittleEndian.AppendUint32(table, first+end)
	}
	info := shardInfo{shardConfig: w.config, Samples: int64(len(w.ends)), Raw: fileInfo{
		Name: fmt.Sprintf("shard.%05d.mds", w.out.Len()), Bytes: w.shardSize(len(w.ends), len(w.samples)), Hashes: map[string]string{},
	}}
	stored := &info.Raw
	if w.codec != stream.Plain {
		extension, _, _ := strings.Cut(*w.config.Compression, ":")
		info.Zip = &fileInfo{Name: info.Raw.Name + "." + extension, Hashes: map[string]string{}}
		stored = info.Zip
	}
	w.out.StartSized(stored.Name, w.codec, info.Raw.Bytes)
	if w.out.WriteAll(table, w.header, w.samples) == nil {
		stored.Bytes = w.out.Finish()
	}
	w.index.Shards, w.ends = append(w.index.Shards, info), w.ends[:0]
}

// Close completes the dataset. After an error it discards it, and returns that error.
func (w *Writer) Close() error {
	if len(w.ends) > 0 {
		w.flush()
	}
	w.out.Start(indexName, stream.Plain)
	text, err := pythonJSON(w.index)
	w.out.Fail(cmp.Or(err, w.out.WriteAll(text)))
	w.samples = nil
	return wrap(w.out.Close())
}

// Discard gives up, and removes what has been written. After Close it does nothing, so it can be deferred.
func (w *Writer) Discard() { w.out.Discard() }
