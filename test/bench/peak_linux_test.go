package bench

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/openapi"
)

// peakInput names a file. If it is set, this program only parses that, and prints by how much its peak memory grew.
const peakInput = "KUBEFLUENT_PEAK_INPUT"

func TestMain(m *testing.M) {
	if task := os.Getenv(fillCache); task != "" {
		if err := fillOneCache(task); err != nil {
			log.Fatal(err)
		}
		return
	}
	file := os.Getenv(peakInput)
	if file == "" {
		m.Run()
		return
	}
	before := peakKilobytes()
	data, err := os.ReadFile(file)
	switch {
	case err != nil:
	case filepath.Base(file) == "client-go":
		_, err = parseAsClientGo(data)
	default:
		_, err = openapi.Parse(data)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(peakKilobytes() - before)
}

func peakKilobytes() int {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		log.Fatal(err)
	}
	peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	return peak
}

// BenchmarkPeak parses once in a new process on one core, since the peak depends on what else is on the heap.
func BenchmarkPeak(b *testing.B) {
	onEachSpec(b, func(b *testing.B, asJSON []byte) {
		for loader, data := range map[string][]byte{"client-go": toProtobuf(b, asJSON), "kubefluent": asJSON} {
			b.Run(loader, func(b *testing.B) {
				file, total := filepath.Join(b.TempDir(), loader), 0
				require.NoError(b, os.WriteFile(file, data, 0o600))
				for b.Loop() {
					child := exec.CommandContext(b.Context(), os.Args[0])
					child.Env = []string{peakInput + "=" + file, "GOMAXPROCS=1"}
					said, err := child.CombinedOutput()
					require.NoError(b, err, string(said))
					kilobytes, err := strconv.Atoi(strings.TrimSpace(string(said)))
					require.NoError(b, err)
					total += kilobytes
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(total)*1024/1e6/float64(b.N), "MB-peak")
			})
		}
	})
}
