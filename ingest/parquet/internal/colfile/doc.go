// Package colfile reads the container of a Parquet file: its footer, its schema, and the levels and values of one
// column at a time. It knows nothing of Go structs.
//
// A chunk is one column of one row group, and is stored as pages. A column holds entries: each has a repetition
// level (the depth of the list that it continues, 0 at the start of a row), a definition level (how many of the
// optional and repeated fields above it are there) and, if all are there, a value.
//
// No size or count in a file is trusted: each is checked against the bytes at hand, or against the caller's limit,
// before anything is allocated for it.
package colfile
