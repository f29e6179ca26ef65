package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/manifest"
)

// files is the flags that say which manifests to read.
type files struct {
	paths     []string
	recursive bool
}

func (f *files) addFlags(cmd *cobra.Command) {
	cmd.Flags().
		StringArrayVarP(&f.paths, "filename", "f", nil, "manifest file or folder, or - for standard input; more may follow")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", true, "read the folders within a folder too")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // the flag exists
}

// readManifests also takes the paths that follow -f as arguments, as a shell's wildcard leaves them.
func (a *app) readManifests(f files, args []string) (documents []manifest.Document, _ error) {
	if len(f.paths) == 0 {
		return nil, errors.New("name the manifests with -f PATH")
	}
	options := []manifest.Option{manifest.WithLimits(a.limits)}
	if !f.recursive {
		options = append(options, manifest.TopLevelOnly())
	}
	for _, path := range slices.Concat(f.paths, args) {
		var found []manifest.Document
		var err error
		if path == "-" {
			found, err = manifest.Decode("stdin", a.stdin, options...)
		} else {
			found, err = manifest.Read(path, options...)
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
