package cause

// Reword returns an error that says something else, and that still unwraps to the server's status.
func Reword(err error, message string) error {
	return &rewordedError{err, message}
}

type rewordedError struct {
	cause   error
	message string
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }
