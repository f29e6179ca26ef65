package documents

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	v2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/spec3"
	models "k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// This file reads documents with the code that client-go, kubectl and Helm use, so that the doctor need not guess what they refuse.

const (
	v2Path     = "/openapi/v2"
	v3Path     = "/openapi/v3"
	protobufV2 = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
)

// errNotAsked means that a check could not be made, as opposed to that it failed.
var errNotAsked = errors.New("the document could not be requested as client-go requests it")

// download returns a document's body and its media type.
func download(ctx context.Context, e *exam.Exam, path, accept string) (body []byte, mediaType string, _ error) {
	conn := transport.SharedBy(e.Client.Cluster()).Conn
	if conn == nil {
		return nil, "", errNotAsked
	}
	response, body, err := conn.Do(ctx, transport.Request{ //nolint:bodyclose // Do has closed it
		Method:   http.MethodGet,
		Path:     path,
		Header:   http.Header{"Accept": {accept}},
		Timeouts: transport.ForDescription(6*e.Timeout, 0),
		Once:     true,
	})
	if err != nil {
		return nil, "", err
	}
	if !transport.Succeeded(response.StatusCode) {
		return nil, "", transport.StatusError(response, body)
	}
	return body, response.Header.Get("Content-Type"), nil
}

// readV2AsKubectl downloads /openapi/v2 as protobuf, and builds client-go's models from it.
func (s *survey) readV2AsKubectl(ctx context.Context) error {
	body, mediaType, err := download(ctx, s.Exam, v2Path, protobufV2)
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case isStatus && status.ErrStatus.Code >= http.StatusInternalServerError:
		return err
	case errors.Is(err, errNotAsked), apierrors.IsNotAcceptable(err), strings.Contains(mediaType, "json"):
		return errNotAsked // a file or a recording has no protobuf
	case err != nil:
		s.findings = append(s.findings, diag.Warning{
			Code:     diag.CheckIncomplete,
			Action:   diag.NotChecked,
			Subject:  v2Path,
			Source:   v2Path,
			Message:  "the document could not be downloaded as protobuf, so it is unknown whether kubectl and Helm can read it",
			Evidence: exam.Evidence(err),
			Remedy:   text.WithCommand("Try again with a longer timeout.", "kubefluent doctor --probe-timeout 30s"),
		})
		return errNotAsked
	}
	var document v2.Document
	if err := proto.Unmarshal(body, &document); err != nil {
		return err
	}
	return buildModels(&document)
}

func buildModels(document *v2.Document) error {
	_, err := guard.Call(func() (models.Models, error) { return models.NewOpenAPIData(document) })
	return err
}

// buildTypeConverter returns the error that client-go's type converter has for one document of /openapi/v3.
func buildTypeConverter(document []byte) error {
	_, err := guard.Call(func() (managedfields.TypeConverter, error) {
		var decoded spec3.OpenAPI
		if err := json.Unmarshal(document, &decoded); err != nil {
			return nil, err
		}
		if decoded.Components == nil {
			return nil, errors.New("the document has no components")
		}
		return managedfields.NewTypeConverter(decoded.Components.Schemas, false)
	})
	return err
}

// wholeV2 is /openapi/v2, split into its paths, parameters and definitions.
type wholeV2 struct {
	root jsontree.Node
}

func splitV2(document []byte) *wholeV2 {
	return &wholeV2{new(jsontree.Parser).Levels(document, 2)}
}

var (
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
	definitionRef    = regexp.MustCompile(`"#/definitions/([^"]+)"`)
)

// excerpt returns a document that has only the parts that hold the given faults.
// Each schema that those parts refer to is replaced by an empty schema.
func (w *wholeV2) excerpt(faults diag.Warnings) []byte {
	sections := map[string]map[string]json.RawMessage{"paths": {}, "parameters": {}, "definitions": {}}
	var referred [][][]byte
	for _, fault := range faults {
		steps := strings.SplitN(fault.Pointer, "/", 4)
		if len(steps) < 3 || sections[steps[1]] == nil {
			continue
		}
		section, name := steps[1], pointerUnescaper.Replace(steps[2])
		if sections[section][name] != nil {
			continue
		}
		if part := w.root.Get(section).Get(name); part != nil {
			sections[section][name] = part.Raw
			referred = append(referred, definitionRef.FindAllSubmatch(part.Raw, -1)...)
		}
	}
	for _, match := range referred {
		name := string(match[1])
		if sections["definitions"][name] == nil && w.root.Get("definitions").Get(name) != nil {
			sections["definitions"][name] = json.RawMessage(`{}`)
		}
	}
	parts, err := json.Marshal(sections)
	if err != nil {
		return nil
	}
	return append([]byte(`{"swagger":"2.0","info":{"title":"","version":""},`), parts[1:]...)
}

// readExcerptAsKubectl makes protobuf of an excerpt, as the server does, and builds client-go's models from it.
// Both steps stop at the first fault, so only an excerpt can show that one fault alone would stop them.
func readExcerptAsKubectl(excerpt []byte) error {
	document, err := gnostic.V2(excerpt)
	if err != nil {
		return err
	}
	return buildModels(document)
}

// refersToNameWithSlash reports whether an excerpt refers to a schema whose name OpenAPI 3 does not allow.
func refersToNameWithSlash(excerpt []byte) bool {
	for _, match := range definitionRef.FindAllSubmatch(excerpt, -1) {
		if strings.Contains(string(match[1]), "~1") {
			return true
		}
	}
	return false
}
