package mds

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/internal/stream"
)

// A shard is an entry of an index, and the file that holds it.
type shard struct {
	name    string // of the plain file, whether or not that is the one on hand
	file    listing.File
	codec   stream.Codec
	schema  *schema
	samples int64
	size    int64 // decompressed
	hashes  map[string]string
}

// A locator finds the shards that a path stands for.
type locator struct {
	fsys    fs.FS
	files   map[string]listing.File
	shards  []shard
	taken   map[string]bool // the names that shards go by, plain or compressed
	schemas map[string]*schema
}

func locate(ctx context.Context, fsys fs.FS, pattern string) ([]shard, error) {
	kind := listing.Kind{What: "index.json or shards (*.mds)", Accept: func(base string) bool {
		return base == indexName || strings.HasSuffix(base, ".mds") || path.Ext(strings.TrimSuffix(base, path.Ext(base))) == ".mds"
	}}
	found, err := listing.Find(ctx, fsys, pattern, kind)
	if err != nil {
		return nil, err
	}
	l := locator{fsys: fsys, files: map[string]listing.File{}, taken: map[string]bool{}, schemas: map[string]*schema{}}
	whole := map[string]bool{} // the folders whose index was found
	for _, file := range found {
		if l.files[file.Name] = file; path.Base(file.Name) == indexName {
			whole[path.Dir(file.Name)] = true
		}
	}
	// An index speaks for all below it: a merged index lists again the shards of its sub-folders' indexes.
	for _, dir := range slices.Sorted(maps.Keys(whole)) {
		if dir == "." || !within(path.Dir(dir), whole) {
			if err := l.addIndex(ctx, dir, kind, false); err != nil {
				return nil, err
			}
		}
	}
	for _, file := range found {
		dir := path.Dir(file.Name)
		if l.taken[file.Name] || within(dir, whole) {
			continue
		}
		if err := l.addIndex(ctx, dir, kind, true); err != nil {
			return nil, fmt.Errorf("%s needs the index beside it: %w", file.Name, err)
		}
		if !l.taken[file.Name] {
			return nil, fmt.Errorf("%s is not in the %s beside it", file.Name, indexName)
		}
	}
	if len(l.shards) == 0 {
		return nil, listing.Empty("shards are listed by the index.json", pattern, "")
	}
	return l.shards, nil
}

// within reports whether dir, or a folder above it, is one of dirs.
func within(dir string, dirs map[string]bool) bool {
	for !dirs[dir] && dir != "." {
		dir = path.Dir(dir)
	}
	return dirs[dir]
}

// addIndex adds the shards of the index in dir: all of them, or only those that were found.
func (l *locator) addIndex(ctx context.Context, dir string, kind listing.Kind, onlyFound bool) error {
	name := path.Join(dir, indexName)
	infos, err := readIndex(ctx, l.fsys, name)
	if err != nil {
		return err
	}
	listed := onlyFound
	for _, info := range infos {
		s, ok := l.choose(dir, &info)
		if !ok && !listed { // the path named the index, and not the folder
			if listed, err = true, l.list(ctx, dir, kind); err != nil {
				return err
			}
			s, ok = l.choose(dir, &info)
		}
		if !ok && onlyFound {
			continue
		}
		if !ok {
			return fmt.Errorf("%s lists %s: %w", name, s.file.Name, fs.ErrNotExist)
		}
		if err := l.add(s, dir, &info); err != nil {
			return fmt.Errorf("%s: %s: %w", name, info.Raw.Name, err)
		}
	}
	return nil
}

func (l *locator) list(ctx context.Context, dir string, kind listing.Kind) error {
	files, err := listing.Find(ctx, l.fsys, dir, kind)
	for _, file := range files {
		l.files[file.Name] = file
	}
	return err
}

// choose picks a shard's file. Mosaic's reader leaves a plain copy beside a compressed shard, or in its place, and that
// is the quicker to read if it is complete.
func (l *locator) choose(dir string, info *shardInfo) (s shard, ok bool) {
	s = shard{name: path.Join(dir, info.Raw.Name), samples: info.Samples, size: info.Raw.Bytes, hashes: info.Raw.Hashes}
	if s.file, ok = l.files[s.name]; !ok {
		s.file.Name = s.name
	}
	if info.Zip == nil || (ok && s.file.Size == s.size) {
		return s, ok
	}
	zipName := path.Join(dir, info.Zip.Name)
	if zip, there := l.files[zipName]; there || !ok {
		s.file, ok = zip, there
		s.file.Name = zipName
	}
	return s, ok
}

func (l *locator) add(s shard, dir string, info *shardInfo) (err error) {
	if l.taken[s.name] {
		return errors.New("listed twice")
	}
	if l.taken[s.name] = true; info.Zip != nil {
		l.taken[path.Join(dir, info.Zip.Name)] = true
	}
	if s.file.Name != s.name {
		if s.codec, err = parseCompression(info.Compression); err != nil {
			return err
		}
	}
	if s.schema, err = readSchema(&info.shardConfig); err != nil {
		return err
	}
	if same := l.schemas[string(s.schema.id)]; same != nil {
		s.schema = same
	}
	l.schemas[string(s.schema.id)] = s.schema
	l.shards = append(l.shards, s)
	return nil
}
