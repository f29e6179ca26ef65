package pathtemplate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for path, want := range map[string]string{
		"/": "/", "": "/", "pods": "/pods", "/pods/": "/pods/", "//a//b": "/a/b",
		`/vms/{name:[a-z][a-z\-]*}`: "/vms/{name}", "/ids/{id:[0-9]{3}}/x": "/ids/{id}/x", "/a/{p:[^/]+}/b": "/a/{p}/b",
		"/files/{path:*}": "/files/{path}", "/files/{path+}": "/files/{path}", "/report.{format}": "/report.{format}", "/{a}-{b}": "/{a}-{b}",
	} {
		template, err := Parse(path)
		require.NoError(t, err, path)
		assert.Equal(t, want, template.String())
	}
	for path, want := range map[string]string{
		"/a/{name": "never closed", "/a/{b/c}": "never closed", "/a/b}": "closes nothing", "/a/{}": "no name", "/a/../b": "another path",
	} {
		_, err := Parse(path)
		assert.ErrorContains(t, err, want, path)
	}
}

func TestMatch(t *testing.T) {
	for _, tc := range []struct {
		template, value string
		want            bool
	}{
		{"pods", "pods", true}, {"pods", "podsx", false}, {"{name}", "x", true}, {"{name}", "", false},
		{"report.{format}", "report.csv", true}, {"report.{format}", "report.", false}, {"{a}-{b}.json", "x-y.json", true}, {"{a}-{b}", "-y", false},
	} {
		template, err := Parse(tc.template)
		require.NoError(t, err)
		assert.Equal(t, tc.want, template.Segments[0].Match(tc.value), tc)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`/apis/g/v1/{name:[a-z]{2}}/report.{format}/{path:*}/`, "report.csv")
	f.Fuzz(func(t *testing.T, path, value string) {
		template, err := Parse(path)
		names, checked := Variables(path)
		require.Equal(t, err, checked)
		if err != nil {
			return
		}
		again, err := Parse(template.String())
		require.NoError(t, err)
		assert.Equal(t, template.String(), again.String())
		var namesAgain []string
		for _, segment := range again.Segments {
			namesAgain = append(namesAgain, segment.Variables...)
		}
		assert.Equal(t, names, namesAgain)
		for _, segment := range template.Segments {
			assert.True(t, segment.Match(segment.String()), "a segment matches its own spelling")
			assert.False(t, segment.Match(value) && value == "")
		}
	})
}
