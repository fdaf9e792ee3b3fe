// Package remote serves a loader's batches to a consumer on another node, so
// that machines with CPUs can feed machines with GPUs.
//
//	// On the CPU node, with a loader for each rank that it serves:
//	err := remote.Serve(ctx, listener, secret, loaders, remote.ServeOptions{})
//
//	// On the GPU node:
//	loader, err := remote.Dial[*vision.Batch](ctx, address, secret, remote.Options{Rank: rank})
//	for batch, err := range loader.Epoch(ctx, epoch) { ... }
//
// The server is the process that calls [Serve]. The consumer is the one that
// calls [Dial], and gets the very batches, states and errors that a local
// loader would give it. It alone remembers its place, so a server can be killed
// and started again, and nothing is lost or repeated.
//
// Both prove over TLS 1.3 that they hold the secret before either reads a message.
//
// A batch's slices of numbers, such as pixels, are sent from their own memory
// and received into reused memory. Its other fields are encoded. A type that
// would lose data, such as one with unexported fields, is refused at once.
package remote
