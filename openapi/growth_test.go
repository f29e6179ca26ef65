package openapi_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/openapi"
)

// crowds are documents in which some number of pieces compete for one name or one place. Each # is a piece's number.
var crowds = map[string]struct{ frame, piece string }{
	"one ID":       {`"paths":{%s}`, `"/p#":{"get":{"operationId":"same","responses":{"200":{}}}}`},
	"one template": {`"paths":{%s}`, `"/p/{v#}":{"get":{"operationId":"id#","responses":{"200":{}}}}`},
	"one name":     {`"definitions":{%s}`, `"a\u4e00#":{}`},
	"unknown keys": {`"definitions":{"A":{%s}}`, `"key#":1`},
	"status codes": {`"paths":{"/p":{"get":{"responses":{%s}}}}`, `"code#":{}`},
	"parameters": {
		`"paths":{"/p/{b}":{"put":{}},"/p/{a}":{"parameters":[%[1]s],"get":{"parameters":[%[1]s]}}}`,
		`{"name":"p#","in":"query","type":"string"}`,
	},
	"places": {`"x-all":{%[1]s},"definitions":{%[1]s}`, `"s#":{"items":{"$ref":"\u0023/x-all/s#"}}`},
}

func crowd(name string, count int) []byte {
	pieces := make([]string, count)
	for i := range pieces {
		pieces[i] = strings.ReplaceAll(crowds[name].piece, "#", fmt.Sprint(i))
	}
	return fmt.Appendf(nil, `{"swagger":"2.0",`+crowds[name].frame+`}`, strings.Join(pieces, ","))
}

func TestRepairAllocatesInProportion(t *testing.T) {
	for name := range crowds {
		allocated := func(count int) uint64 {
			doc := parse(t, crowd(name, count))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			doc.Repair()
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		assert.Less(t, allocated(2000), 8*allocated(500), name)
		requireStableRepair(t, parse(t, crowd(name, 20)))
	}
}

func BenchmarkCrowds(b *testing.B) {
	for name := range crowds {
		for _, count := range []int{4000, 40_000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				data := crowd(name, count)
				for b.Loop() {
					doc, err := openapi.Parse(data)
					require.NoError(b, err)
					doc.Repair()
					for _, operation := range doc.Operations() {
						operation.Details()
					}
				}
			})
		}
	}
}

func TestRepairStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{"one ID", "one name"} {
		repaired, _, err := parse(t, crowd(name, 10)).RepairContext(ctx)
		require.ErrorIs(t, err, context.Canceled)
		assert.Nil(t, repaired)
	}
}
