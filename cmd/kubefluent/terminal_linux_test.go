package main

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyATerminalGetsColour(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skip("there is no pseudo-terminal:", err)
	}
	t.Cleanup(func() { require.NoError(t, terminal.Close()) })
	for name, tc := range map[string]struct {
		output        io.Writer
		term, noColor string
		wantsColor    bool
	}{
		"a terminal":      {terminal, "xterm", "", true},
		"NO_COLOR":        {terminal, "xterm", "1", false},
		"a dumb terminal": {terminal, "dumb", "", false},
		"no terminal":     {&bytes.Buffer{}, "xterm", "", false},
	} {
		t.Setenv("TERM", tc.term)
		t.Setenv("NO_COLOR", tc.noColor)
		const page, diff = "ConfigMap a failed\n", "+a\n"
		assert.Equal(t, tc.wantsColor, colorize(tc.output, page) != page, name)
		assert.Equal(t, tc.wantsColor, colorizeDiff(tc.output, diff) != diff, name)
	}
}
