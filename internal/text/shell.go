package text

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9./_-]*$`)

// ShellWord makes a name safe to paste into a shell.
func ShellWord(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(Line(name), "'", `'\''`) + "'"
}

// WithCommand adds to a remedy the command that helps with it.
func WithCommand(remedy, command string) string {
	return remedy + " Run: " + command
}
