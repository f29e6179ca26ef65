// Package setup holds the options that packages discovery and fluent share.
package setup

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi"
)

// Options are documented where they are set, in package discovery.
type Options struct {
	Logger       *slog.Logger
	HTTPClient   *http.Client
	Limits       diag.Limits
	GroupTimeout time.Duration
	WholeTimeout time.Duration
	OnDemand     bool
	Strict       bool
	StrictCodes  []diag.Code
	CacheDir     string
	CacheBytes   int64
	Document     *openapi.Document
}

// Apply returns the defaults, as changed by options.
func Apply[Option ~func(*Options)](options []Option) Options {
	var o Options
	for _, option := range options {
		option(&o)
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.GroupTimeout <= 0 {
		o.GroupTimeout = 5 * time.Second
	}
	if o.WholeTimeout <= 0 {
		o.WholeTimeout = 20 * time.Second
	}
	if o.CacheBytes <= 0 {
		o.CacheBytes = 512 << 20
	}
	o.Limits = o.Limits.WithDefaults()
	return o
}
