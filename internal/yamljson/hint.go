package yamljson

import "regexp"

var slips = []struct {
	sign *regexp.Regexp
	hint string
}{
	{
		regexp.MustCompile(`\x00`),
		"; the text has NUL bytes, as UTF-16 without its byte-order mark does; save the file as UTF-8",
	},
	{regexp.MustCompile("(?m)^```"), "; the text is within a Markdown code fence"},
	{regexp.MustCompile(`(?m)^ *\t`), "; a line is indented with a tab, and YAML allows only spaces"},
	{
		regexp.MustCompile(`(?m)^ *[\x{a0}\x{200b}]|:\x{a0}`),
		"; a line has a no-break or zero-width space where a plain one belongs",
	},
}

// Hint names a slip, in text that could not be read, of which the parser's own message says nothing. It is "" if there is none.
func Hint(text []byte) string {
	for _, slip := range slips {
		if slip.sign.Match(text) {
			return slip.hint
		}
	}
	return ""
}
