package remote_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
	"github.com/millrace/millrace/ingest/vision"
)

const serveVariable = "MILLRACE_TEST_SERVE"

// photoLoader makes batches too large for a socket's buffers to hold an epoch.
func photoLoader() *ingest.Loader[*vision.Batch] {
	photos := must(imagefolder.Open(context.Background(), ingesttest.Photos(14, 7, 1), imagefolder.Options{}))
	batches := vision.Batches(vision.Train(400), vision.Options{Normalize: vision.ImageNet()})
	return must(ingest.NewLoader(photos, batches, ingest.Options{BatchSize: 1, Shuffle: true}))
}

// servePhotos is the child process. It serves on the listener that it inherits,
// until its standard input closes.
func servePhotos() {
	ctx, stop := context.WithCancel(context.Background())
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); stop() }()
	listener := must(net.FileListener(os.NewFile(3, "listener")))
	if err := remote.Serve(ctx, listener, secret, []*ingest.Loader[*vision.Batch]{photoLoader()}, remote.ServeOptions{}); err != nil {
		log.Print(err)
	}
}

func digests(t *testing.T, epoch iter.Seq2[ingest.Batch[*vision.Batch], error], each func()) (sums []string) {
	t.Helper()
	var buf []byte
	for batch, err := range epoch {
		if err != nil {
			t.Fatal(err)
		}
		buf = must(binary.Append(buf[:0], binary.LittleEndian, batch.Data.Floats))
		sums = append(sums, fmt.Sprint(sha256.Sum256(buf), batch.Data.Labels, batch.Data.Shape()))
		batch.Release()
		each()
	}
	return sums
}

func TestKillingServersAtRandomChangesNoByte(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	defer listener.Close()
	socket := must(listener.File())
	defer socket.Close()
	start := func() (kill func()) {
		child := exec.Command(must(os.Executable()))
		child.Env, child.ExtraFiles, child.Stderr = append(os.Environ(), serveVariable+"=1"), []*os.File{socket}, os.Stderr
		must(child.StdinPipe())
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		return func() { _, _ = child.Process.Kill(), child.Wait() }
	}
	kill := start()
	defer func() { kill() }()

	var dials int
	far := must(remote.Dial[*vision.Batch](t.Context(), listener.Addr().String(), secret, remote.Options{
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			dials++
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return nil, err
			}
			return conn, conn.(*net.TCPConn).SetReadBuffer(256 << 10) // or the kernel may grow it to hold an epoch
		},
	}))
	near, r := photoLoader(), rand.New(rand.NewPCG(1, 2))
	const epochs = 2
	for epoch := range epochs {
		want, received := digests(t, near.Epoch(t.Context(), epoch), func() {}), 0
		got := digests(t, far.Epoch(t.Context(), epoch), func() {
			if received++; received == 1 || r.IntN(5) == 0 {
				kill()
				kill = start()
			}
		})
		if len(want) != 14 || !slices.Equal(got, want) {
			t.Fatalf("epoch %d: got %v, want %v", epoch, got, want)
		}
	}
	if dials <= 1+epochs {
		t.Errorf("no kill broke a connection: there were only %d", dials)
	}
}
