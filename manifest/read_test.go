package manifest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
)

func decode(t *testing.T, content string) []manifest.Document {
	t.Helper()
	documents, err := manifest.Decode("in.yaml", strings.NewReader(content))
	require.NoError(t, err)
	return documents
}

// outline gives each document as "line apiVersion Kind/name", or as its line and its problem.
func outline(documents []manifest.Document) (lines []string) {
	for _, d := range documents {
		if d.Object == nil {
			lines = append(lines, fmt.Sprintf("%d ! %s", d.Problems[0].Line, d.Problems[0]))
		} else {
			lines = append(lines,
				fmt.Sprintf("%d %s %s/%s", d.Line, d.Object.GetAPIVersion(), d.Object.GetKind(), d.Object.GetName()))
		}
	}
	return lines
}

const secretA = "{apiVersion: v1, kind: Secret, metadata: {name: a}}"

func TestDecode(t *testing.T) {
	for name, tc := range map[string]struct {
		input string
		want  []string
	}{
		"empty documents":      {"---\n# a comment\n---\n\n--- # another\n" + secretA + "\n...\n---\n", []string{"6 v1 Secret/a"}},
		"a directive":          {"%YAML 1.2\n--- " + secretA, []string{"2 v1 Secret/a"}},
		"a marker in a scalar": {"apiVersion: v1\nkind: A\nnote: |\n  ---\n  text", []string{"1 v1 A/"}},
		"joined files":         {secretA + "\n\ufeff---\n\ufeff" + secretA, []string{"1 v1 Secret/a", "3 v1 Secret/a"}},
		"a JSON stream":        {"{\"apiVersion\":\"v1\",\"kind\":\"A\"}\n\n\t{\"apiVersion\":\"v1\",\n\"kind\":\"B\"}", []string{"1 v1 A/", "3 v1 B/"}},
		"JSON with comments":   {"// note\n{\"apiVersion\":\"v1\",\"kind\":\"A\",}", []string{"2 v1 A/"}},
		"a comment before a stream": {"\n// note\n{}\n{}", []string{
			"2 ! after a // or /* comment there must be exactly one valid JSON value; in YAML, a comment starts with #",
		}},
		"a typed list": {
			"apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBindingList\nitems:\n- metadata: {name: b}\n- " + secretA,
			[]string{"4 rbac.authorization.k8s.io/v1 RoleBinding/b", "5 v1 Secret/a"},
		},
		"nested lists, in order": {
			"apiVersion: v1\nkind: List\nmetadata: {name: named}\nitems:\n- {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: b}}]}\n- " + secretA,
			[]string{"5 v1 ConfigMap/b", "6 v1 Secret/a"},
		},
		"empty lists":           {"{apiVersion: v1, kind: List, items: null}\n---\n{apiVersion: v1, kind: PodList}", nil},
		"a custom list":         {"{apiVersion: a.io/v1, kind: GuestList, items: [{metadata: {name: b}}]}", []string{"1 a.io/v1 Guest/b"}},
		"a kind ending in List": {"{apiVersion: a.io/v1, kind: GuestList, metadata: {name: party}, items: [{name: b}]}", []string{"1 a.io/v1 GuestList/party"}},
		"an object with items":  {"{apiVersion: a.io/v1, kind: Cart, metadata: {name: c}, items: []}", []string{"1 a.io/v1 Cart/c"}},
		"a misspelled items":    {"{apiVersion: v1, kind: List, item: [" + secretA + "]}", []string{"1 v1 List/"}},
		"items twice":           {"{apiVersion: v1, kind: List, items: [" + secretA + "], items: []}", []string{"1 v1 List/"}},
		"a lost separator": {
			"apiVersion: v1\nkind: A\nmetadata: {name: a}\napiVersion: v1\nkind: B\nmetadata: {name: b}",
			[]string{"5 ! kind: duplicate key: it is also on line 2; if two objects are meant, the separator --- is missing between them"},
		},
		"a lost dash": {
			"apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}\n  metadata: {name: b}",
			[]string{"5 ! metadata: duplicate key: it is also on line 4; if two objects are meant, the separator --- is missing between them"},
		},
		"an untyped item": {"apiVersion: v1\nkind: List\nitems:\n- metadata: {name: b}", []string{"4 ! apiVersion: required, and must be a string"}},
		"one bad document": {
			secretA + "\n---\na: 1\n\tb: 2\n---\ntext\n---\nkind: A\napiVersion: a/b/c\n---\n" + secretA,
			[]string{
				"1 v1 Secret/a", "3 ! invalid YAML: found a tab character that violates indentation; a line is indented with a tab, and YAML allows only spaces",
				"6 ! a manifest is a mapping with apiVersion and kind; for several, separate them with --- or use a v1 List",
				"9 ! apiVersion: must be VERSION or GROUP/VERSION", "11 v1 Secret/a",
			},
		},
		"cut JSON":   {"{\"apiVersion\":\"v1\",\"kind\":\"A\"}\n{\"apiVersion\":", []string{"1 v1 A/", "2 ! invalid JSON: unexpected EOF"}},
		"a template": {"a: 1\nb: {{ .Values.b }}", []string{"2 ! a key must be a single value; an unrendered {{ template }} looks like this"}},
		"Latin-1":    {"a: 1\nb: caf\xe9", []string{"2 ! the text is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8"}},
		"UTF-16 with no mark": {"a\x00:\x00 \x001\x00", []string{
			"1 ! invalid YAML: control characters are not allowed; the text has NUL bytes, as UTF-16 without its byte-order mark does; save the file as UTF-8",
		}},
		"a # in flow style":           {"{apiVersion: v1, kind: A, metadata: {name: 'a#b//c'},} # note", []string{"1 v1 A/a#b//c"}},
		"a value that is not its tag": {"pin: !!int hunter2", []string{"1 ! the value does not fit its tag !!int"}},
		"infinity":                    {"a: .inf", []string{"1 ! JSON has no infinity and no NaN; quote the value if it is text"}},
		"deep JSON with a comment":    {`{/**/"a": ` + strings.Repeat("[", 1<<20), []string{"1 ! nesting is past the Depth limit of 256"}},
		"a value like an alias": {
			"pin: *hunter2", []string{`1 ! invalid YAML: a value starts with "*", but no anchor has that name; quote it if it is text`},
		},
		"an alias bomb": {testkit.AliasBomb, []string{"1 ! aliases expand past the Expansion limit of 16777216"}},
		"an alias loop": {"a: &a [*a]", []string{"1 ! nesting is past the Depth limit of 256"}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tc.want, outline(decode(t, tc.input))) })
	}
}

func TestValuesMeanWhatTheyDoToKubectl(t *testing.T) {
	for _, value := range strings.Fields(`yes No on OFF y n ~ null true 0644 0o17 0x1F 0b11 -0b11 1_000 +5 089 1e3 1.0 1.10 .5 1. 1e 1:30 2026-01-02
		2026-01-02T03:04:05Z 9007199254740993 1e400 0x1p3 Inf 1_0.5 '007' "yes" -- . + 3Gi [on,"on"] {on:_1,2:_x,1.5:_y} !!str_1 !!int_"1" !!float_1 !!binary_aGk=
		{<<:_{a:_1,b:_1},b:_2} {b:_2,<<:_{b:_1}} {<<:_[{a:_1},{a:_2}]} !custom_1`) {
		if strings.ContainsAny(value, "{!") {
			value = strings.ReplaceAll(value, "_", " ")
		}
		input := "apiVersion: v1\nkind: A\nvalue: " + value
		want, err := yaml.YAMLToJSON([]byte(input))
		require.NoError(t, err, value)
		got, err := json.Marshal(decode(t, input)[0].Object.Object)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), value)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := testkit.Read(t, testkit.Path("manifests/builtin.yaml"))
	for name, saved := range testkit.AsSaved(clean) {
		assert.Equal(t, decode(t, string(clean)), decode(t, string(saved)), name)
	}
}

func TestTheNodesLimitIsForEachDocument(t *testing.T) {
	const refusal = "1 ! the number of keys and values in one document is past the Nodes limit of 100"
	const asJSON = `{"apiVersion":"v1","kind":"A"}`
	for input, want := range map[string]string{
		"a: [" + strings.Repeat("1,", 100) + "1]":    refusal,
		"{a: [" + strings.Repeat("1,", 100) + "1]}":  refusal,
		`{"a":[` + strings.Repeat("1,", 100) + "1]}": refusal,
		"a:\n" + strings.Repeat("- 1\n", 100):        refusal,
		strings.Repeat("a: 1\n", 51):                 refusal,
		strings.Repeat(secretA+"\n---\n", 100):       "1 v1 Secret/a",
		strings.Repeat(asJSON, 100):                  "1 v1 A/",
	} {
		documents, err := manifest.Decode("in", strings.NewReader(input), manifest.WithLimits(diag.Limits{Nodes: 100}))
		require.NoError(t, err)
		assert.Equal(t, want, outline(documents)[0])
		assert.Equal(t, want == refusal, documents[len(documents)-1].Object == nil)
	}
}

func TestReadWalksAFolder(t *testing.T) {
	dir, file := t.TempDir(), &fstest.MapFile{Data: []byte(secretA)}
	files := fstest.MapFS{
		"b.YAML":      file,
		"a.yml":       file,
		"sub/c.json":  file,
		"README.md":   file,
		".git/d.yaml": file,
		"._a.yml":     file,
	}
	require.NoError(t, os.CopyFS(dir, files))
	require.NoError(t, os.Symlink("..", filepath.Join(dir, "sub", "loop")))
	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "broken")))
	filesOf := func(documents []manifest.Document, err error) (names []string) {
		require.NoError(t, err)
		for _, d := range documents {
			names = append(names, fmt.Sprint(strings.TrimPrefix(d.File, dir+"/"), " ", d.Object != nil))
		}
		return names
	}
	assert.Equal(t, []string{"a.yml true", "b.YAML true", "broken false", "sub/c.json true"},
		filesOf(manifest.Read(dir)))
	assert.Equal(t, []string{"a.yml true", "b.YAML true"},
		filesOf(manifest.ReadFS(files, ".", manifest.TopLevelOnly())))
	assert.Equal(t, []string{"README.md true"}, filesOf(manifest.Read(filepath.Join(dir, "README.md"))))

	assert.Len(t, filesOf(manifest.ReadFS(files, "a.yml", manifest.WithLimits(diag.Limits{Bytes: math.MaxInt}))), 1)

	_, err := manifest.Read(filepath.Join(dir, "absent"))
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = manifest.ReadFS(files, "a.yml", manifest.WithLimits(diag.Limits{Bytes: 10}))
	require.ErrorAs(t, err, new(*diag.LimitError))
}

func FuzzDecode(f *testing.F) {
	f.Add(testkit.Read(f, testkit.Path("manifests/custom.yaml")))
	f.Add(
		[]byte(
			"apiVersion: v1\nkind: PodList\nitems:\n- &a {metadata: {name: a}, spec: {containers: [{name: c, resources: {limits: {cpu: 1}}}]}}\n- <<: *a\n---\n{\"apiVersion\":\"v1\",\"kind\":\"Secret\",\"data\":{\"a\":\"aGk=\"}}",
		),
	)
	cluster := sample(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := manifest.Decode("in", bytes.NewReader(data))
		require.NoError(t, err)
		for _, d := range documents {
			require.True(t, d.Object != nil || len(d.Problems) > 0)
			require.Positive(t, d.Line)
			if d.Object != nil {
				_, err := d.Object.DeepCopy().MarshalJSON()
				require.NoError(t, err)
			}
		}
		results, err := manifest.Validate(t.Context(), cluster, documents)
		require.NoError(t, err)
		require.Len(t, results, len(documents))
	})
}

func TestExcludedFilesAndFoldersAreLeftOut(t *testing.T) {
	files := fstest.MapFS{}
	for _, name := range []string{"in/a.yaml", "in/values.yaml", "in/tests/b.yaml", "in/deep/values.yaml"} {
		files[name] = &fstest.MapFile{Data: []byte(secretA)}
	}
	for pattern, want := range map[string]string{
		"values.*":      "in/a.yaml in/tests/b.yaml",
		"tests/":        "in/a.yaml in/deep/values.yaml in/values.yaml",
		"deep/*":        "in/a.yaml in/tests/b.yaml in/values.yaml",
		"./in/*/*.yaml": "in/a.yaml in/values.yaml",
		"in":            "",
	} {
		documents, err := manifest.ReadFS(files, "in", manifest.Exclude(pattern))
		require.NoError(t, err)
		var names []string
		for _, d := range documents {
			names = append(names, d.File)
		}
		assert.Equal(t, want, strings.Join(names, " "), pattern)
	}
	_, err := manifest.ReadFS(files, "in", manifest.Exclude("["))
	assert.ErrorContains(t, err, `the pattern "["`)
}
