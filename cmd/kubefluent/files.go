package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

// files is the flags that say which manifests to read.
type files struct {
	paths, excluded []string
	recursive       bool
}

func (f *files) addFlags(cmd *cobra.Command) {
	cmd.Flags().
		StringArrayVarP(&f.paths, "filename", "f", nil, "manifest file or folder, or - for standard input; more paths may follow as arguments")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", true, "also read subfolders")
	cmd.Flags().
		StringArrayVar(&f.excluded, "exclude", nil, "leave out the files and folders that match a `glob`, such as values.yaml")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // the flag exists
}

// readManifests also takes the paths that follow -f as arguments, as a shell's wildcard leaves them.
func (a *app) readManifests(f files, args []string) (documents []manifest.Document, _ error) {
	if len(f.paths) == 0 {
		return nil, errors.New("name the manifests with -f PATH")
	}
	options := []manifest.Option{manifest.WithLimits(a.limits), manifest.Exclude(f.excluded...)}
	if !f.recursive {
		options = append(options, manifest.TopLevelOnly())
	}
	for _, path := range slices.Concat(f.paths, args) {
		var found []manifest.Document
		var err error
		switch {
		case path == "-":
			found, err = manifest.Decode("stdin", a.stdin, options...)
		case strings.HasPrefix(path, "https://"), strings.HasPrefix(path, "http://"):
			err = fmt.Errorf(
				"-f does not read a URL; download the file, and pipe it into -f -. Run: curl -fsSL %s | kubefluent … -f -",
				text.ShellWord(path),
			)
		default:
			found, err = manifest.Read(path, options...)
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
