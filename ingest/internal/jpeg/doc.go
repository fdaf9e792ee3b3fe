// Package jpeg decodes a region of a JPEG file (ITU-T T.81) to each
// component's samples, a band of rows at a time. It reads 8-bit Huffman files, sequential and
// progressive, with any sampling.
//
// Huffman decoding is most of the work, and each symbol waits for the one before
// it. So a sequential scan is decoded in two passes, each of which advances
// several independent lanes in one loop without branches (machine.go):
//
//   - Locating (locate.go) finds where every block starts, several symbols a
//     step, and checks the whole scan on the way. It yields seek points.
//   - Decoding (sequential.go) starts a lane at each seek point that the region
//     needs, and runs the IDCT on the region's blocks alone.
//
// A caller who keeps the seek points ([Decoder.AppendIndex]) skips the first
// pass the next time.
package jpeg
