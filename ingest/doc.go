// Package ingest loads training data in shuffled batches.
package ingest
