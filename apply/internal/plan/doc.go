// Package plan decides each request that makes one object as its manifest says. It has no client.
//
// [Next] returns one step, not a whole plan, because a fallback depends on the server's reply.
// The caller sends the step, adds it to the history with its reply, and asks again.
//
//	read ─┬─ absent ── claim ── create
//	      └─ present ─ claim ── hand over ── a route ── record the managers ── look for leftovers
//	                                            └─ refused ── a remedy
//
// Each special case is one row of a table:
//
//	routes.go    routes         how an object that exists is updated, if not by a plain server-side apply
//	remedies.go  remedies       what is tried after the server has refused a write
//	remedies.go  fallbacks      which failures are those of server-side apply, and not the object's
//	recreate.go  indispensable  what is never deleted to be created again
//
// A case that only rewrites the manifest belongs to package prepare, and one about pruning to package applyset.
package plan
