// Package feed keeps one informer of controller-runtime's cache filled, and knows whether it is up to date.
//
// An informer of client-go hides its failures. It retries after pauses of up to a
// minute, and meanwhile its store answers as if nothing were wrong. So an [Informer]
// gives client-go one list and one watch that never fail, and does the retries itself.
// After a failure it lists again, and sends the events that client-go would send.
//
// Every request still goes through the ListerWatcher that controller-runtime made,
// so it has the cache's namespace, selectors and credentials. See [Source].
package feed
