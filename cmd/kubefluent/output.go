package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// print writes a result as JSON or YAML if that was asked for, and otherwise has forPeople write it.
func (a *app) print(result any, forPeople func(w io.Writer)) error {
	if a.output == "text" {
		var page bytes.Buffer
		forPeople(&page)
		_, err := io.WriteString(a.stdout, colorize(a.stdout, page.String()))
		return failed(err)
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return failed(err)
	}
	return a.printJSON(data.Bytes())
}

// printJSON writes JSON indented, or as YAML if that was asked for.
func (a *app) printJSON(data []byte) (err error) {
	// In compact JSON the characters that a terminal acts on can stand only in strings, where an escape is as good.
	data = bytes.TrimSpace(data)
	hasControls := bytes.ContainsFunc(data, text.IsControl)
	if hasControls {
		data = []byte(text.Line(string(data)))
	}
	if a.output == "yaml" && !hasControls { // the YAML writer would unescape some, and JSON is YAML too
		data, err = yaml.JSONToYAML(data)
	} else {
		var indented bytes.Buffer
		err = json.Indent(&indented, data, "", "  ")
		data = append(indented.Bytes(), '\n')
	}
	if err == nil {
		_, err = a.stdout.Write(data)
	}
	return failed(err)
}

// table writes aligned columns, whose cells may hold a server's text.
func table(w io.Writer, rows [][]string) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.Line(cell)
		}
		fmt.Fprintln(columns, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = columns.Flush() // to a buffer
}

func (a *app) printWarnings(warnings diag.Warnings) {
	fmt.Fprint(a.stderr, colorize(a.stderr, warnings.String()))
}

// orNone makes a list that is nil print as [].
func orNone[List ~[]Item, Item any](list List) List {
	return append(List{}, list...)
}
