package openapi_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/roundtrip"
	"github.com/kubefluent/kubefluent/openapi"
)

func TestCorpusLoadsWithEveryOperationAndRepairs(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(string(testkit.Read(t, testkit.Corpus(t, "specs/operations.tsv")))), "\n")[1:]
	require.NotEmpty(t, rows)
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		t.Run(columns[0], func(t *testing.T) {
			t.Parallel()
			doc, err := openapi.Parse(testkit.Read(t, testkit.Corpus(t, "specs/"+columns[0])))
			require.NoError(t, err)
			assert.Equal(t, columns[2], strconv.Itoa(len(doc.Operations())))
			requireStableRepair(t, doc)
			assertStrictLoadersAccept(t, doc)
			outcome := roundtrip.Check(t, doc)
			assertStrictLoadersAccept(t, outcome.Converted)
			t.Logf("%d of %d facts came back", outcome.Kept, outcome.Facts)
		})
	}
}
