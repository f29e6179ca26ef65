package heal

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubefluent/kubefluent/internal/transport"
)

// From this release, a server that cannot stream a list refuses the request, since it knows resourceVersionMatch.
var firstToRefuseWatchList = version.MajorMinor(1, 19)

var resourcePath = regexp.MustCompile(`^(.*?)/(?:api/v1|apis)/`)

// watchListPrefix recognises a watch that starts with a list, and returns a gateway's part of its path.
func watchListPrefix(request *http.Request) (prefix string, ok bool) {
	if !strings.Contains(request.URL.RawQuery, "sendInitialEvents") {
		return "", false
	}
	query, match := request.URL.Query(), resourcePath.FindStringSubmatch(request.URL.Path)
	watch, _ := strconv.ParseBool(query.Get("watch"))
	initial, _ := strconv.ParseBool(query.Get("sendInitialEvents"))
	if !watch || !initial || match == nil {
		return "", false
	}
	return match[1], true
}

// ignoresWatchList reports whether a server ignores sendInitialEvents. It asks for the server's version only once. If
// the server is upgraded later, the outdated answer does no harm, because informers fall back to a list.
func (h *healer) ignoresWatchList(request *http.Request, prefix string) bool {
	server := request.URL.Host + prefix
	if isOld, known := h.isOld.Load(server); known {
		return isOld.(bool)
	}
	sent, err := h.fetch(document{client: request, prefix: prefix}.sibling("/version"), "")
	if err != nil {
		failed, ok := errors.AsType[*statusError](err)
		if ok && (failed.status == http.StatusForbidden || failed.status == http.StatusNotFound) {
			h.isOld.Store(server, false) // asking again will not help
		}
		return false
	}
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	_ = json.Unmarshal(sent.body, &info) // the next line then fails too
	release, err := version.ParseGeneric(info.GitVersion)
	isOld := err == nil && release.Major() == 1 &&
		release.LessThan(firstToRefuseWatchList) // a build from source says v0.0.0
	h.isOld.Store(server, isOld)
	return isOld
}

func refuseWatchList(request *http.Request) *http.Response {
	const status = http.StatusUnprocessableEntity
	body := transport.StatusBody(
		status,
		"sendInitialEvents is forbidden: a server before Kubernetes 1.19 ignores it; list, and then watch",
	)
	return (&received{status: status, header: http.Header{"Content-Type": {"application/json"}}, body: body}).passOn(
		request,
	)
}
