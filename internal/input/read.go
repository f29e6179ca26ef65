// Package input reads files as people save them: up to a size, in UTF-8 or UTF-16, and as JSON with comments.
package input

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"

	"github.com/kubefluent/kubefluent/diag"
)

// ReadAll refuses a file that is too large without reading it, and allocates once for one that is not.
func ReadAll(content io.Reader, maxBytes int) ([]byte, error) {
	tooLarge := fmt.Errorf("its size is %w", &diag.LimitError{Limit: "Bytes", Value: maxBytes})
	limited := io.LimitReader(content, int64(maxBytes)+1)
	var data []byte
	var err error
	switch size := sizeOf(content); {
	case size > int64(maxBytes):
		return nil, tooLarge
	case size > 0:
		buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = buffer.ReadFrom(limited)
		data = buffer.Bytes()
	default:
		data, err = io.ReadAll(limited)
	}
	if err == nil && len(data) > maxBytes {
		return nil, tooLarge
	}
	return data, err
}

// sizeOf returns 0 if the size is not known.
func sizeOf(content io.Reader) int64 {
	if file, ok := content.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}
