// Package guard keeps another library's panic from reaching our caller.
package guard

import "fmt"

// Call runs f, and returns a panic in it as an error.
func Call[T any](f func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it panicked: %v", cause)
		}
	}()
	return f()
}
