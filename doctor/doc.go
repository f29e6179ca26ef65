// Package doctor says what blocks a cluster, what an upgrade would break, and how to fix it.
//
// The API server depends on backends: aggregated API servers, conversion
// webhooks and admission webhooks. When one fails, clients see a vague error
// far from the cause. [Examine] follows each to its cause, and also finds
// deletions that do not finish and objects that can no longer be applied.
// [ExamineManifests] finds mistakes before they are installed.
//
// A finding is a [diag.Warning] whose code names the cause. Its action is
// [diag.Broken], [diag.AtRisk] or [diag.NotChecked]: what the doctor may not
// read, or cannot prove, is never reported as healthy.
//
// The doctor stores nothing, reads no Secret, and talks only to the API server.
// Its only writes are dry runs, and it never sends a DELETE.
package doctor
