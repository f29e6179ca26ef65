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
	Logger         *slog.Logger
	HTTPClient     *http.Client
	Limits         diag.Limits
	GroupTimeout   time.Duration
	ClusterTimeout time.Duration
	OnDemand       bool
	Strict         bool
	StrictCodes    []diag.Code
	CacheDir       string
	CacheBytes     int64
	Document       *openapi.Document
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
	if o.ClusterTimeout <= 0 {
		o.ClusterTimeout = 20 * time.Second
	}
	const year = 365 * 24 * time.Hour // as good as for ever, and safe to multiply
	o.GroupTimeout, o.ClusterTimeout = min(o.GroupTimeout, year), min(o.ClusterTimeout, year)
	if o.CacheBytes <= 0 {
		o.CacheBytes = 512 << 20
	}
	o.Limits = o.Limits.WithDefaults()
	return o
}
