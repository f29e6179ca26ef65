package manifest

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
)

const (
	// maxRuleText is how much of a rule a message quotes.
	maxRuleText = 80
	// maxFieldPath limits the length of a path that parseField reads, because that takes quadratic time.
	maxFieldPath = 4096
)

// checkRules runs the CEL rules on a custom resource that has its defaults.
func (c *checker) checkRules(ctx context.Context, content, old map[string]any) {
	for _, u := range c.rules.Uncompiled {
		var at *field
		for path := u.Path; len(path) > 1 && path[0] == "properties"; path = path[2:] {
			at = at.child(path[1])
		}
		c.doubt(at, "the rule %q does not compile here: %s", text.Clip(u.Text, maxRuleText), u.Reason)
	}
	content, err := c.asValidated(content, old)
	var violations []rule.Violation
	if err == nil {
		violations, err = c.rules.Run(ctx,
			rule.Request{Object: content, Old: old, Ratchets: skew.Ratcheting.MayBeIn(c.release)})
	}
	if err != nil {
		c.doubt(nil, "the CEL rules could not be run: %v", err)
	}
	for _, v := range violations {
		if at := parseField(text.Clip(v.Field, maxFieldPath), content); c.lossy {
			c.doubt(at, "%s (unless a default prevents that; /openapi/v2 does not say)", v.Message)
		} else {
			c.report(at, "%s", v.Message)
		}
	}
}

// asValidated returns a copy of an object, changed as the server changes it before it runs the rules.
func (k *kindInfo) asValidated(content, old map[string]any) (map[string]any, error) {
	object, err := asDecoded(content)
	if err != nil {
		return nil, err
	}
	if k.ignoresStatus {
		if delete(object, "status"); old["status"] != nil {
			object["status"] = old["status"]
		}
	}
	metadata, _ := object["metadata"].(map[string]any)
	name, _ := metadata["name"].(string)
	if prefix, _ := metadata["generateName"].(string); name == "" && prefix != "" {
		const longestPrefix, suffix = 58, "xxxxx"
		metadata["name"] = prefix[:min(len(prefix), longestPrefix)] + suffix
	}
	return object, nil
}

// asDecoded gives an object that was made by hand the types that the server would see: int64 for int, []any for []string.
func asDecoded(content map[string]any) (decoded map[string]any, _ error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	err = kjson.Unmarshal(data, &decoded)
	return decoded, err
}

// parseField reads a path as the server writes it. The server escapes no dots or brackets,
// so the object's own keys must show where each key of the path ends.
func parseField(path string, value any) (at *field) {
	for path != "" {
		var key string
		fields, _ := value.(map[string]any)
		items, isList := value.([]any)
		key, path = cutKey(strings.TrimPrefix(path, "."), fields)
		if index, err := strconv.Atoi(key); isList && err == nil && index >= 0 && index < len(items) {
			at, value = at.item(index), items[index]
		} else {
			at, value = at.child(key), fields[key]
		}
	}
	return at
}

// cutKey takes the longest "key" or "[key]" that is among the fields, or else the shortest.
func cutKey(path string, fields map[string]any) (key, rest string) {
	key, found := path, false
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '.' && path[end] != '[' {
			continue
		}
		candidate := path[:end]
		if path[0] == '[' {
			if path[end-1] != ']' {
				continue
			}
			candidate = path[1 : end-1]
		}
		if _, present := fields[candidate]; present || !found {
			key, rest, found = candidate, path[end:], true
		}
	}
	return key, rest
}
