// Package millrace is a library for benchmarking and soak-testing data-heavy,
// distributed programs. It holds no code itself; import the packages that you need:
//
//   - [github.com/millrace/millrace/ingest] loads training data in shuffled batches.
//   - [github.com/millrace/millrace/cluster] places work by resources, and finishes jobs through preemption.
//   - [github.com/millrace/millrace/soak] decides whether memory or disk keeps growing, and says why.
//   - [github.com/millrace/millrace/profile] records every worker, for each query.
//   - [github.com/millrace/millrace/merge] combines results in bounded memory.
//
// The five do not import each other. They meet in your code, through iterators,
// [io/fs.FS], small interfaces and plain functions; examples/trainsoak shows how, and
// harness_test.go does the same on the fakes, in a unit test.
package millrace
