package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/test/lab"
)

// TestTheDoctorReadsFiftyThousandObjectsInLittleMemory measures the command's peak resident memory.
// Each object has a last-applied annotation of 4 kB, so that their metadata alone is over 200 MB.
func TestTheDoctorReadsFiftyThousandObjectsInLittleMemory(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it takes minutes")
	const count, group, old = 50_000, "many.example.com", "name: v1beta1, served: true, storage: true, deprecated: true"
	cluster := private(t, "1.34")
	s := newSite(t, cluster)
	applyAs(t, s, "test", lampCRD(group, lampSpec, old))
	applyAs(t, s, "test", `{apiVersion: `+group+`/v1beta1, kind: Lamp, metadata: {name: first}}`)
	var creates errgroup.Group
	creates.SetLimit(16)
	for i := range count - 1 {
		creates.Go(func() error {
			lamp := &unstructured.Unstructured{
				Object: map[string]any{
					"apiVersion": group + "/v1beta1",
					"kind":       "Lamp",
					"spec":       map[string]any{"watts": int64(500)},
				},
			}
			lamp.SetName(fmt.Sprint("lamp-", i))
			lamp.SetNamespace(s.namespace)
			lamp.SetAnnotations(map[string]string{
				"kubectl.kubernetes.io/last-applied-configuration": `{"apiVersion":"` + group + `/v1beta1",` +
					`"a":"` + strings.Repeat("a", 4000) + `"}`,
			})
			return cluster.CreateObject(t.Context(), lamp)
		})
	}
	require.NoError(t, creates.Wait())

	tightened := savedManifest(t, lampCRD(
		group,
		`{type: object, properties: {watts: {type: integer, x-kubernetes-validations: [{rule: self < 100}]}}}`,
		old,
	))
	for _, tc := range []struct {
		args []string
		code diag.Code
		says string
	}{
		{[]string{"--target", "1.38"}, diag.VersionDeprecated, "last wrote 49999 objects"},
		{[]string{"--live", "-f", tightened}, diag.ObjectRefused, "also refuses 48999 other objects"},
	} {
		cmd := program(t, "cmd/kubefluent", cluster.Config(lab.Admin),
			append([]string{"doctor", "-o", "json"}, tc.args...)...)
		said, megabytes := peakMemoryOf(t, cmd)
		var report examined
		require.NoError(t, json.Unmarshal(said, &report))
		assert.Contains(t, report.String(), "50000 live objects")
		assert.Contains(t, findingAbout(t, report.Findings.Only(tc.code), "lamps."+group).Message, tc.says)
		t.Logf("doctor %s: %d MB, %s of CPU", tc.args[0], megabytes,
			cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		assert.Less(t, megabytes, 100)
	}
}

// peakMemoryOf runs a program. It watches /proc, since the rusage of a child starts from its parent's memory.
func peakMemoryOf(t *testing.T, cmd *exec.Cmd) (stdout []byte, megabytes int) {
	t.Helper()
	var said bytes.Buffer
	cmd.Stdout = &said
	require.NoError(t, cmd.Start())
	for peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`); ; time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		match := peak.FindSubmatch(status)
		if match == nil { // it has ended
			break
		}
		kibibytes, _ := strconv.Atoi(string(match[1]))
		megabytes = kibibytes * 1024 / 1e6
	}
	_ = cmd.Wait() // its findings make it fail
	require.Positive(t, megabytes)
	return said.Bytes(), megabytes
}
