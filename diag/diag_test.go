package diag_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
)

func ExampleWarnings() {
	tap := diag.Warning{
		Code: diag.MissingOperationID, Action: diag.Repaired, APIService: "v1alpha1.tap.example.com",
		Subject: "GET /apis/tap.example.com/v1alpha1", Message: "no operationId", Remedy: "Report it.",
	}
	warnings := diag.Warnings{tap, {Code: diag.GroupUnavailable}}
	fmt.Print(warnings.Without(diag.GroupUnavailable))
	fmt.Println(warnings.Only(diag.DanglingReference).Err())
	// Output:
	// v1alpha1.tap.example.com
	//   repaired     no operationId [missing-operation-id]
	//                at GET /apis/tap.example.com/v1alpha1
	//                Report it.
	// <nil>
}

func TestAReportFoldsRepeatsAndIsBounded(t *testing.T) {
	var warnings diag.Warnings
	for i := range 500 {
		warnings = append(warnings,
			diag.Warning{Code: diag.InvalidPath, APIService: "same", Subject: fmt.Sprint(i), Message: "alike"},
			diag.Warning{Code: diag.InvalidPath, APIService: "various", Message: fmt.Sprint("fault ", i)})
	}
	report := warnings.String()
	assert.Contains(t, report, "alike [invalid-path, 500 times]")
	assert.Contains(t, report, "and 497 more")
	assert.Contains(t, report, "and 488 other faults")
	assert.Less(t, strings.Count(report, "\n"), 25)
}

func TestAServersTextCannotControlATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\r\nb"
	w := diag.Warning{
		Subject:    hostile,
		APIService: hostile + "!",
		Message:    hostile,
		Remedy:     hostile,
		Evidence:   hostile,
		Versions:   []string{hostile},
	}
	for _, shown := range []string{w.String(), diag.Warnings{w}.String(), diag.Warnings{w}.Err().Error()} {
		assert.False(t, strings.ContainsAny(shown, "\x1b\u009b\u202e\r"), shown)
		assert.Contains(t, shown, `a\u001b[2J\u009b\u202e\u000d\nb`)
	}
}

func TestAWarningHasItsKeysInJSONAndInLogs(t *testing.T) {
	w := diag.Warning{Code: diag.InvalidPath, Pointer: "/paths"}
	data, err := json.Marshal(w)
	require.NoError(t, err)
	assert.JSONEq(
		t,
		`{"code":"invalid-path","action":"","subject":"","source":"","pointer":"/paths","apiService":"","message":"","remedy":""}`,
		string(data),
	)

	var log bytes.Buffer
	slog.New(slog.NewTextHandler(&log, nil)).Warn("api", "warning", w)
	assert.True(t, strings.HasSuffix(log.String(), "warning.code=invalid-path warning.pointer=/paths\n"), log.String())
}

func TestAServersWarningIsLabelledAsOne(t *testing.T) {
	w := diag.Warning{Code: diag.ServerWarning, Action: diag.Kept, Message: "it is deprecated"}
	assert.Equal(t, "it is deprecated (warning, server-warning).", w.String())
	assert.Equal(t, "  warning      it is deprecated [server-warning]\n", diag.Warnings{w}.String())
}
