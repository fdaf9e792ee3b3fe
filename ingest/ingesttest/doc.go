// Package ingesttest has what tests of data loading need, with no disk and no
// network:
//
//	photos := ingesttest.Photos(100, 10, 1)                          // a class folder, as an fs.FS
//	slow := ingesttest.SlowFS(photos, 30*time.Millisecond)           // as if in a bucket
//	faulty := ingesttest.FaultyFS(slow, ingesttest.Fault{Path: "class003/*"})
//	numbers := ingesttest.Memory([]int{1, 2, 3}, []int{4, 5})        // a source of two parts
//
// [TestSource] is the suite that every [ingest.Source] passes. All of it works
// under [testing/synctest].
package ingesttest
