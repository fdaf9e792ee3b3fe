package jpeg

import (
	"errors"
	"fmt"
	"io"
)

// errCut is the error for a file that ends before its last block.
var errCut = fmt.Errorf("JPEG file is cut short: %w", io.ErrUnexpectedEOF)

// errCode is the error for bits that are no code of the scan's Huffman table.
var errCode = damaged("bad Huffman code")

func damaged(what string) error {
	return errors.New("JPEG file is damaged: " + what)
}

func unsupported(kind string) error {
	return fmt.Errorf("%s JPEG: %w", kind, errors.ErrUnsupported)
}
