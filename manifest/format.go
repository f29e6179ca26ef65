package manifest

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// These are the string formats that a server checks in a custom resource, written without their dashes.
// They are listed here because strfmt's registry depends on the library's version, not on the server's.
var (
	textFormats = strings.Fields(
		`bsonobjectid uri email hostname ipv4 ipv6 cidr mac uuid uuid3 uuid4 uuid5 isbn isbn10 isbn13
		creditcard ssn hexcolor rgbcolor byte password date duration datetime`,
	)
	namesFormats = []string{"k8sshortname", "k8slongname"}
)

func knowsFormat(format string, release uint) bool {
	format = strings.ReplaceAll(format, "-", "")
	return slices.Contains(textFormats, format) ||
		skew.NameFormats.IsIn(release) && slices.Contains(namesFormats, format)
}

// checksRange reports whether the server checks that a number in a custom resource is within the range of its format.
func checksRange(s *openapi.Schema, release uint) bool {
	return skew.NumberRanges.IsIn(release) &&
		(s.Type == "integer" && s.Format == "int32" || s.Type == "number" && s.Format == "float")
}

// dropUnknownFormats removes the formats that the server ignores, also from the schemas within allOf, anyOf, oneOf and not.
func dropUnknownFormats(s *spec.Schema, release uint) {
	if s == nil {
		return
	}
	if !knowsFormat(s.Format, release) {
		s.Format = ""
	}
	for _, list := range [][]spec.Schema{s.AllOf, s.AnyOf, s.OneOf} {
		for i := range list {
			dropUnknownFormats(&list[i], release)
		}
	}
	for name, property := range s.Properties {
		dropUnknownFormats(&property, release)
		s.Properties[name] = property
	}
	if dropUnknownFormats(s.Not, release); s.Items != nil {
		dropUnknownFormats(s.Items.Schema, release)
	}
}

// checkFormat reports whether a scalar has its format.
func (c *checker) checkFormat(value any, s *openapi.Schema, at *field) bool {
	fault := c.formatFault(value, s)
	if fault != "" {
		c.reportShape(at, "%s", fault)
	}
	return fault == ""
}

func (k *kindInfo) formatFault(value any, s *openapi.Schema) string {
	content, isText := value.(string)
	switch {
	case s.Format == "":
	case !isText:
		if (k.custom && checksRange(s, k.release) || !k.custom && s.Format == "int32") && !fits32Bits(value, s.Format) {
			return "does not fit in 32 bits"
		}
	case k.custom:
		if knowsFormat(s.Format, k.release) && !strfmt.Default.Validates(s.Format, content) {
			return "must have the format " + s.Format
		}
	case s.Format == "byte":
		if _, err := base64.StdEncoding.DecodeString(content); err != nil {
			return "must be base64"
		}
	case s.Format == "date-time":
		if _, err := time.Parse(time.RFC3339, content); err != nil {
			return "must be a time such as 2006-01-02T15:04:05Z"
		}
	}
	return ""
}

func fits32Bits(value any, format string) bool {
	if format == "float" {
		_, err := strconv.ParseFloat(spell(value), 32)
		return err == nil
	}
	number, _ := strconv.ParseFloat(spell(value), 64)
	return number >= math.MinInt32 && number <= math.MaxInt32
}
