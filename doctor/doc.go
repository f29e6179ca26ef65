// Package doctor says what blocks a cluster, what an upgrade would break, and how to fix it.
//
// The API server depends on backends: aggregated API servers, conversion
// webhooks and admission webhooks. When a backend fails, clients see a vague
// error far from the cause. [Examine] finds the cause of each such failure. It also
// finds failing admission policies, OpenAPI documents that stop other clients,
// deletions that do not finish, and objects that can no longer be applied.
// [ExamineManifests] finds mistakes before they are installed.
//
// A finding is a [diag.Warning] whose code names the cause. Its action is
// [diag.Broken], [diag.AtRisk] or [diag.NotChecked]. The last is for what the
// doctor is not allowed to read, or cannot prove to work. Findings that share
// a cause, such as one dead Service, have the same [diag.Warning.Culprit].
//
// The doctor stores nothing, reads no Secret, and talks only to the API server.
// Its only writes are dry runs, and it never sends a DELETE.
package doctor
