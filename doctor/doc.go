// Package doctor says why an API is broken, and how to fix it.
//
// The API server depends on two kinds of backend: aggregated API servers, and
// the conversion webhooks of CRDs. When one fails, clients see a vague error
// far from the cause. [Cluster] follows each to its cause, and [Manifests]
// finds the same mistakes before they are installed.
//
// A finding is a [diag.Warning] whose code names the cause. Its action is
// [diag.Broken], [diag.AtRisk] or [diag.NotChecked]: what the doctor may not
// read, or cannot prove, is never reported as healthy.
//
// The doctor stores nothing, reads no Secret, and talks only to the API server.
package doctor
