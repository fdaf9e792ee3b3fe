package mds

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Column is a name and an encoding, as Mosaic spells it: "int", "uint8" to "uint64", "int8" to "int64", "float16" to
// "float64", "str_int", "str_float", "str_decimal", "str", "bytes", "json", "jpeg", "png", "pil", "ndarray",
// "ndarray:float32" or "ndarray:float32:3,224,224". The values of any other are bytes.
type Column struct {
	Name     string
	Encoding string
}

// variable is the size of a column whose values each have their own.
const variable = -1

type column struct {
	Column
	family string // the encoding, without its parameters
	dtype  DType  // of a number, or of an array if all have the same
	shape  []int  // of an array, if all have the same
	size   int64  // or variable
}

// A schema is a shard's columns, in the order in which a sample stores them.
type schema struct {
	id        []byte // equal for equal schemas
	columns   []column
	variables int
}

func readSchema(config *shardConfig) (*schema, error) {
	s := &schema{}
	for i, name := range config.Names {
		c, err := parseColumn(Column{name, config.Encodings[i]})
		if err != nil {
			return nil, err
		}
		// A size of zero is Mosaic's other spelling of null.
		if stated := config.Sizes[i]; stated != nil && *stated != 0 {
			if *stated < 0 || *stated > math.MaxUint32 || (c.size != variable && c.size != *stated) {
				return nil, fmt.Errorf("column %q, of encoding %s, cannot have size %d", name, c.Encoding, *stated)
			}
			c.size = *stated
		} else {
			c.size = variable
		}
		s.add(c)
	}
	return s, nil
}

func (s *schema) add(c column) {
	s.id = fmt.Appendf(s.id, "%q%q%d", c.Name, c.Encoding, c.size)
	s.columns = append(s.columns, c)
	if c.size == variable {
		s.variables++
	}
}

func (s *schema) list() []Column {
	columns := make([]Column, len(s.columns))
	for i, c := range s.columns {
		columns[i] = c.Column
	}
	return columns
}

func parseColumn(named Column) (column, error) {
	words := strings.Split(named.Encoding, ":")
	c := column{Column: named, family: words[0], size: variable}
	if c.family == "int" {
		c.family = string(Int64)
	}
	if size := DType(c.family).Size(); size > 0 {
		c.dtype, c.size = DType(c.family), int64(size)
	}
	if c.family != "ndarray" || len(words) == 1 || words[1] == "" {
		return c, nil
	}
	bad := fmt.Errorf("column %q has the malformed encoding %q", c.Name, c.Encoding)
	if c.dtype = DType(words[1]); c.dtype.Size() == 0 || len(words) > 3 {
		return c, bad
	}
	if len(words) == 3 {
		for word := range strings.SplitSeq(words[2], ",") {
			n, err := strconv.Atoi(strings.TrimSpace(word))
			if err != nil || n < 1 {
				return c, bad
			}
			c.shape = append(c.shape, n)
		}
		c.shape = slices.Clip(c.shape)
		if c.size = arraySize(c.dtype, c.shape); c.size < 0 {
			return c, bad
		}
	}
	return c, nil
}
