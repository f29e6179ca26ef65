package fluent

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
)

// Option adjusts one call. A verb returns an error for an option that it cannot use. For example, Delete refuses a
// selector.
type Option struct {
	name  string
	needs trait
	apply func(*settings)
}

// trait is something that a verb does, and that an option may depend on.
type trait uint8

const (
	selects trait = 1 << iota
	writes
	manages
	applies
	deletes
	watches
)

// settings is what options add up to.
type settings struct {
	query     url.Values
	header    http.Header
	deletion  *metav1.DeleteOptions
	idle      time.Duration
	onWarning func(diag.Warning)
	// metadataOnly asks a server that can to leave out all else.
	metadataOnly bool
	// once turns retries off.
	once bool
	// blankSelector is set if a selector was given, and was empty.
	blankSelector bool
}

func settle(verb string, traits trait, options []Option) (settings, error) {
	s := settings{query: url.Values{}, header: http.Header{}}
	for _, option := range options {
		if option.needs&^traits != 0 {
			return s, fmt.Errorf("the option %s does not apply to %s", option.name, verb)
		}
		if option.apply != nil {
			option.apply(&s)
		}
	}
	if s.blankSelector && traits&deletes != 0 {
		return s, errors.New(
			"a selector is empty, and so would delete everything; leave the option out if that is meant",
		)
	}
	return s, nil
}

func (s *settings) addSelector(key, selector string) {
	if strings.TrimSpace(selector) == "" {
		s.blankSelector = true
		return
	}
	s.query.Set(key, strings.TrimPrefix(s.query.Get(key)+","+selector, ","))
}

// Labels selects the objects whose labels match a selector, such as "app=web,tier!=cache".
func Labels(selector string) Option {
	return Option{"Labels", selects, func(s *settings) { s.addSelector("labelSelector", selector) }}
}

// Fields selects the objects whose fields match a selector, such as "status.phase=Running".
func Fields(selector string) Option {
	return Option{"Fields", selects, func(s *settings) { s.addSelector("fieldSelector", selector) }}
}

// DryRun has the server check a write, and respond as it would, without storing anything.
func DryRun() Option {
	return Option{"DryRun", writes, func(s *settings) { s.query.Set("dryRun", metav1.DryRunAll) }}
}

// FieldManager names the owner of the fields that a write sets. Apply needs one.
func FieldManager(name string) Option {
	return Option{"FieldManager", manages, func(s *settings) { s.query.Set("fieldManager", name) }}
}

// Force makes a server-side apply take over the fields of other managers, instead of failing with a conflict.
func Force() Option {
	return Option{"Force", applies, func(s *settings) { s.query.Set("force", "true") }}
}

// Deletion gives a delete or an eviction its preconditions, grace period and propagation policy.
func Deletion(options metav1.DeleteOptions) Option {
	// As client-go's dynamic client does. Without a version, Kubernetes 1.25 cannot read the options for a collection.
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	return Option{"Deletion", deletes, func(s *settings) { s.deletion = options.DeepCopy() }}
}

// IdleTimeout is how long a watch may be silent before it reconnects. The
// default is 90 seconds, since a server sends a bookmark about once a minute.
func IdleTimeout(idle time.Duration) Option {
	return Option{"IdleTimeout", watches, func(s *settings) { s.idle = idle }}
}

// Query adds any query parameter, such as "fieldValidation", or "limit" for the size of a list's pages.
func Query(key, value string) Option {
	return Option{"Query", 0, func(s *settings) { s.query.Add(key, value) }}
}

// Header sets a request header, such as Accept or Content-Type.
func Header(key, value string) Option {
	return Option{"Header", 0, func(s *settings) { s.header.Set(key, value) }}
}

// OnWarning sets a function that receives the call's warnings: the server's Warning headers, and the interruptions of
// a watch. Without this option, the headers go to the warning handler of the rest.Config. If there is no such handler,
// they go to client-go's default handler and to the client's logger.
func OnWarning(receive func(diag.Warning)) Option {
	return Option{"OnWarning", 0, func(s *settings) { s.onWarning = receive }}
}
