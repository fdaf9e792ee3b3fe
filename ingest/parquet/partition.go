package parquet

import (
	"encoding/binary"
	"math"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// hiveNull is the folder name for a null.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// partitions are the key=value folders of a dataset. They pass for columns of its files, so that everything that
// binds and fills a column works for them too.
type partitions struct {
	keys   []string   // in the order first met
	values [][]string // by key: all that are not null
}

// partitionsOf returns the keys and values of the folders above a file. The innermost of a key wins.
func partitionsOf(name string) (keys []string, values map[string]string) {
	values = map[string]string{}
	for folder := range strings.SplitSeq(path.Dir(name), "/") {
		key, value, ok := strings.Cut(folder, "=")
		if !ok || key == "" {
			continue
		}
		key = unescape(key)
		keys, values[key] = append(keys, key), unescape(value)
		if value == hiveNull {
			delete(values, key)
		}
	}
	return keys, values
}

// unescape leaves alone a name with a bare percent sign, which its writer cannot have escaped.
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

func (p *partitions) add(name string) {
	keys, values := partitionsOf(name)
	for _, key := range keys {
		i := slices.Index(p.keys, key)
		if i < 0 {
			i, p.keys, p.values = len(p.keys), append(p.keys, key), append(p.values, nil)
		}
		if value, ok := values[key]; ok {
			p.values[i] = append(p.values[i], value)
		}
	}
}

// nodes returns a column for each key: of integers if every value is one, as in Arrow, and otherwise of strings.
func (p *partitions) nodes() []*colfile.Node {
	nodes := make([]*colfile.Node, len(p.keys))
	for i, key := range p.keys {
		nodes[i] = &colfile.Node{Name: key, Type: textType, Column: partitionColumn, Levels: colfile.Levels{Def: 1}}
		if bits := integerBits(p.values[i]); bits > 0 {
			nodes[i].Type = colfile.Type{Kind: colfile.Int, Physical: format.Int32, Bits: bits}
			if bits == 64 {
				nodes[i].Physical = format.Int64
			}
		}
	}
	return nodes
}

// integerBits returns 32 or 64 if values are integers of that size, and otherwise 0.
func integerBits(values []string) (bits int) {
	for _, value := range values {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return 0
		}
		if bits = max(bits, 32); n < math.MinInt32 || n > math.MaxInt32 {
			bits = 64
		}
	}
	return bits
}

// partitionColumn is the [colfile.Node.Column] of every partition.
const partitionColumn = -1

var textType = colfile.Type{Kind: colfile.String, Physical: format.ByteArray}

func isPartition(n *colfile.Node) bool { return n.Column == partitionColumn }

// partitionAs returns a partition as text if that is what t or a list of classes wants, even if it looks like numbers.
func partitionAs(n *colfile.Node, t reflect.Type, classified bool) *colfile.Node {
	if t.Kind() != reflect.String && !isBytes(t) && !classified {
		return n
	}
	text := *n
	text.Type = textType
	return &text
}

// withPartitions returns schema with those partitions added that it has no column for.
func withPartitions(schema *colfile.Node, partitions []*colfile.Node) *colfile.Node {
	whole := *schema
	whole.Fields = slices.Clone(schema.Fields)
	for _, p := range partitions {
		if !slices.ContainsFunc(schema.Fields, func(f *colfile.Node) bool { return f.Name == p.Name }) {
			whole.Fields = append(whole.Fields, p)
		}
	}
	return &whole
}

// takePartition fills col with rows of a partition's value. It is null for a file that is not under the key.
func takePartition(col *colfile.Block, n *colfile.Node, values map[string]string, rows int) {
	value, ok := values[n.Name]
	*col = colfile.Block{Def: slices.Grow(col.Def[:0], rows)[:rows], Fixed: col.Fixed[:0], Bytes: col.Bytes[:0]}
	if clear(col.Def); !ok {
		return
	}
	col.Count = rows
	number, _ := strconv.ParseInt(value, 10, 64) // the node is an integer only if this succeeds
	word, text := binary.LittleEndian.AppendUint64(nil, uint64(number))[:n.Width()], slices.Clip([]byte(value))
	for row := range rows {
		if col.Def[row] = 1; len(word) > 0 {
			col.Fixed = append(col.Fixed, word...)
		} else {
			col.Bytes = append(col.Bytes, text)
		}
	}
}
