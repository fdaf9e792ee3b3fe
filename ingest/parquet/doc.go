// Package parquet reads Parquet files as an [ingest.Source]: into the caller's structs, or by their own schema.
//
//	type photo struct {
//		Image []byte
//		Label int64
//	}
//	photos, err := parquet.Open[photo](ctx, os.DirFS(dir), parquet.Options{})
//
// A part is a row group. A column is a top-level field of a file's schema, or a partition: a folder named
// key=value above the file, as Hive and Spark write them. Only the columns that the struct names are read.
//
// # Fields
//
// An exported field takes the column named by its tag, as in `parquet:"image"`, or else the one with its own name,
// ignoring case and underscores. The tag "-" leaves a field alone, and a dotted name such as "image.path" reaches into
// a struct column. A field whose column is missing, or has a type that the field cannot hold, fails [Open].
//
//	column           field
//	bool             bool
//	integers         an integer type that holds every value of the column's type
//	floats           a float type at least as wide
//	string, binary   string or []byte; [N]byte if the length is fixed
//	decimal          string or json.Number (exact), float64 (nearest)
//	date, timestamp  time.Time, in UTC
//	time             time.Duration since midnight
//	list             a slice
//	map              a map
//	struct           a struct; []byte if it is a Hugging Face file, a struct of bytes and path
//	any column       any, holding what a [Row] would
//
// A null gives a nil pointer, slice, map or interface. In any other field it makes the row a bad record: it never
// passes for zero.
//
// Slices of bytes and of numbers point into the loader's buffers, and last until their batch is released. Strings,
// and everything else, last for ever.
package parquet
