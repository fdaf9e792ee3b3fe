// Package bench times merge beside destel/rill and hand-written loops. It is a
// module of its own so that the peer stays out of the library's go.mod.
//
//	go test -bench . -count 5
package bench
