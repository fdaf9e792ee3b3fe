package main

import (
	"encoding/json"

	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/parquet"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/webdataset"
)

// Every format's record is printed as a Parquet row is, which keeps its keys in order and can spell NaN.
type (
	object = parquet.Row
	field  = parquet.Field
)

func describeFile(path string, label int64, classes []string) object {
	var class any
	if label != imagefolder.Unlabelled {
		class = classes[label]
	}
	return object{{Name: "path", Value: path}, {Name: "class", Value: class}, {Name: "label", Value: label}}
}

func describeMembers(sample webdataset.Sample) (object, error) {
	line := object{{Name: "__key__", Value: sample.Key()}}
	for name, data := range sample.Fields() {
		line = append(line, field{Name: name, Value: data})
	}
	return line, nil
}

func describeExample(example tfrecord.Example) (object, error) {
	line := object{}
	for name, feature := range example.Features() {
		values, err := featureValues(feature)
		if err != nil {
			return nil, err
		}
		line = append(line, field{Name: string(name), Value: values})
	}
	return line, nil
}

func featureValues(feature tfrecord.Feature) ([]any, error) {
	switch feature.Kind() {
	case tfrecord.FloatList:
		values, err := feature.AppendFloat32s(nil)
		return list(len(values), func(i int) any { return float64(values[i]) }), err
	case tfrecord.Int64List:
		values, err := feature.AppendInt64s(nil)
		return list(len(values), func(i int) any { return values[i] }), err
	default:
		values, err := feature.AppendBytes(nil)
		return list(len(values), func(i int) any { return values[i] }), err
	}
}

func describeColumns(sample mds.Sample) (object, error) {
	line := object{}
	for name, column := range sample.Fields() {
		value, err := column.Value()
		if err != nil {
			return nil, err
		}
		switch v := value.(type) {
		case mds.Array:
			value = nest(v, v.Shape, 0)
		case json.RawMessage:
			if !json.Valid(v) { // Python writes NaN
				value = string(v)
			}
		}
		line = append(line, field{Name: name, Value: value})
	}
	return line, nil
}

// nest returns, as lists of lists, the part of an array that has the given shape and is at the given position.
func nest(array mds.Array, shape []int, at int) any {
	if len(shape) == 0 {
		return array.At(at)
	}
	return list(shape[0], func(i int) any { return nest(array, shape[1:], at*shape[0]+i) })
}

func list(n int, item func(int) any) []any {
	items := make([]any, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}
