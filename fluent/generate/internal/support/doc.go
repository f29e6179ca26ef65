// Package support holds the code that is copied into each package of generated
// types, so that those import only apimachinery. It is a package so that it is compiled and tested here.
//
// Users put their own files beside the copy, so its names are long enough not to clash with theirs.
package support

import _ "embed"

// Source is the file to copy.
//
//go:embed support.go
var Source string
