package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// ErrChecksum is the cause when a page does not have the CRC that was written with it.
var ErrChecksum = colfile.ErrChecksum

// Options say which files to read, and how columns meet fields. The zero value reads every Parquet file.
type Options struct {
	// Path is a file, a folder or a glob in the file system. The default is its root.
	Path string
	// Fields names columns at run time. It maps the name of a struct's field to what would be its tag.
	Fields map[string]string
	// Columns limits a [Row] to these columns, in this order. The default is all.
	Columns []string
	// Classes lets an integer field read a column of strings, or a partition, as the index of each value in the list
	// under that column's name. A value that is not in the list is a bad record. See [Classes].
	Classes map[string][]string
}

// A Source is a set of Parquet files, read as values of type T. It holds no open file.
type Source[T any] struct {
	fsys    fs.FS
	parts   []ingest.Part
	groups  []rowGroup // by part
	scratch colfile.Scratch
	readers sync.Pool // of *reader[T]
}

// A rowGroup is what reading a part needs of its file's footer.
type rowGroup struct {
	file   listing.File
	plan   *plan
	rows   int64
	chunks []colfile.Chunk // by leaf of the plan; zero for a partition
	lost   error           // why none of it can be read
}

// Open lists a dataset and reads the footer of each file. T is a struct, or [Row]. Files may have different schemas,
// as long as each that has rows suits T.
//
// A file whose footer is missing or damaged becomes a part that fails when it is read, so that a loader's drop policy
// decides on it, as on damage in any format. If there is no other file, Open fails.
func Open[T any](ctx context.Context, fsys fs.FS, opts Options) (*Source[T], error) {
	groups, parts, err := survey(ctx, fsys, reflect.TypeFor[T](), opts)
	if err != nil {
		return nil, fmt.Errorf("parquet: %w", err)
	}
	return &Source[T]{fsys: fsys, parts: parts, groups: groups}, nil
}

// Parts returns the row groups that have rows, named as in "train/part-0.parquet#3", and the files that have no
// usable footer.
func (s *Source[T]) Parts() []ingest.Part { return s.parts }

func (o Options) check(t reflect.Type) error {
	switch {
	case t == rowType && len(o.Fields) > 0:
		return errors.New("a Row has no use for Options.Fields: choose its columns with Options.Columns")
	case t == rowType:
		return nil
	case t.Kind() != reflect.Struct:
		return fmt.Errorf("%v is neither a struct nor Row", t)
	case len(o.Columns) > 0:
		return errors.New("a struct has no use for Options.Columns: its fields choose the columns")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Fields)) {
		if _, ok := t.FieldByName(name); !ok {
			return fmt.Errorf("%v has no field %s, which Options.Fields names", t, name)
		}
	}
	return nil
}

// A surveyed file has been matched with the Go type.
type surveyed struct {
	parquet bool // it has a footer
	groups  []rowGroup
	parts   []ingest.Part
	err     error
	unfit   error // why a file without rows does not suit the type
}

func survey(ctx context.Context, fsys fs.FS, t reflect.Type, opts Options) (groups []rowGroup, parts []ingest.Part, err error) {
	if err := opts.check(t); err != nil {
		return nil, nil, err
	}
	d, err := list(ctx, fsys, opts.Path)
	if err != nil {
		return nil, nil, err
	}
	plans := planCache{typ: t, opts: opts, partitions: d.partitions}
	files := make([]surveyed, len(d.files))
	// A failure stops later files from starting but lets earlier ones finish, so the error is always the first file's.
	workers, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	workers.SetLimit(concurrentRequests)
	for i := 0; i < len(files) && failed.Err() == nil; i++ {
		workers.Go(func() error {
			files[i] = d.survey(ctx, d.files[i], &plans)
			return files[i].err
		})
	}
	_ = workers.Wait() // each error is with its file
	for i, f := range files {
		if f.err != nil {
			return nil, nil, fmt.Errorf("%s: %w", d.files[i].Name, f.err)
		}
		groups, parts = append(groups, f.groups...), append(parts, f.parts...)
	}
	first := slices.IndexFunc(files, func(f surveyed) bool { return f.parquet })
	switch {
	case first < 0 && len(groups) > 0:
		return nil, nil, fmt.Errorf("%s: %w", parts[0].Name, groups[0].lost)
	case first < 0:
		return nil, nil, d.noFiles()
	case len(parts) == 0 && files[first].unfit != nil:
		return nil, nil, fmt.Errorf("%s: %w", d.files[first].Name, files[first].unfit)
	}
	return groups, parts, nil
}

func (d *dataset) survey(ctx context.Context, file listing.File, plans *planCache) surveyed {
	footer, err := d.footer(ctx, file)
	if isLost(err) {
		part := ingest.Part{Name: file.Name, Records: ingest.Unknown, Bytes: file.Size}
		return surveyed{groups: []rowGroup{{lost: err}}, parts: []ingest.Part{part}}
	}
	if footer == nil {
		return surveyed{err: err}
	}
	plan, err := plans.get(footer.Schema)
	switch {
	case len(footer.Groups) == 0:
		return surveyed{parquet: true, unfit: err} // Spark writes such files, with any schema
	case err != nil:
		return surveyed{err: err}
	}
	s := surveyed{parquet: true}
	for _, g := range footer.Groups {
		group := rowGroup{file: file, plan: plan, rows: g.Rows, chunks: make([]colfile.Chunk, len(plan.leaves))}
		for i, leaf := range plan.leaves {
			if isPartition(leaf.Node) {
				continue
			}
			if group.chunks[i] = g.Chunks[leaf.Column]; group.chunks[i].Err != nil {
				group.lost = fmt.Errorf("column %q: %w", leaf.path, group.chunks[i].Err)
			}
		}
		if errors.Is(group.lost, errors.ErrUnsupported) {
			return surveyed{err: fmt.Errorf("row group %d: %w", g.Index, group.lost)}
		}
		s.groups = append(s.groups, group)
		s.parts = append(s.parts, ingest.Part{
			Name:    fmt.Sprintf("%s#%d", file.Name, g.Index),
			Version: fmt.Sprintf("%08x", footer.Checksum),
			Records: g.Rows,
			Bytes:   group.stored(),
			Memory:  group.memory(),
		})
	}
	return s
}

// A planCache binds a schema once for a run of files that share it.
type planCache struct {
	typ        reflect.Type
	opts       Options
	partitions []*colfile.Node

	mu     sync.Mutex
	schema *colfile.Node
	plan   *plan
	err    error
}

func (c *planCache) get(schema *colfile.Node) (*plan, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !reflect.DeepEqual(schema, c.schema) {
		c.schema = schema
		c.plan, c.err = bind(c.typ, withPartitions(schema, c.partitions), c.opts)
	}
	return c.plan, c.err
}

// A Column describes a column or a partition.
type Column struct {
	Name string
	// Type is bool, int8 to int64, uint8 to uint64, float16 to float64, string, binary, binary[N], decimal, date,
	// time, timestamp or null; or list<T>, map<K, V> or struct<name: T, ...> of those.
	Type string
}

// Columns describes a dataset by the first of its files that has rows. Of opts it uses Path.
func Columns(ctx context.Context, fsys fs.FS, opts Options) ([]Column, error) {
	d, err := list(ctx, fsys, opts.Path)
	if err != nil {
		return nil, fmt.Errorf("parquet: %w", err)
	}
	var schema *colfile.Node
	var lost error // of the first file without a footer
	for _, file := range d.files {
		footer, err := d.footer(ctx, file)
		if err != nil {
			if err = fmt.Errorf("parquet: %s: %w", file.Name, err); !isLost(err) {
				return nil, err
			}
			lost = cmp.Or(lost, err)
		}
		if footer != nil {
			if schema = footer.Schema; len(footer.Groups) > 0 {
				break
			}
		}
	}
	if schema == nil {
		return nil, cmp.Or(lost, fmt.Errorf("parquet: %w", d.noFiles()))
	}
	var columns []Column
	for _, f := range withPartitions(schema, d.partitions).Fields {
		columns = append(columns, Column{Name: f.Name, Type: f.TypeName()})
	}
	return columns, nil
}
