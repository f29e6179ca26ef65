package deletions

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/partial"
)

// cleanupFinalizer belongs to the API server, and stays on a CRD while the CRD has objects.
const cleanupFinalizer = "customresourcecleanup.apiextensions.k8s.io"

// OfCRDs finds what holds up the deletion of each CRD that is being deleted.
func OfCRDs(ctx context.Context, e *exam.Exam, definitions []*exam.CRD, known *Known) diag.Warnings {
	return exam.EachList(ctx, len(definitions), func(i int) diag.Warnings {
		d := definitions[i]
		if d.Metadata.DeletionTimestamp == nil {
			return nil
		}
		var contents holds
		var err error
		if d.HasObjects() {
			list := exam.Listing{Resource: d.At(d.Readable()), IsDoubtful: d.Webhook() != nil}
			err = exam.Scan(ctx, e, list, func(object *metav1.PartialObjectMetadata) {
				contents.note(list.Resource.GroupResource(), object)
			})
		}
		contents.tryUpdates(ctx, known)
		return judgeCRDDeletion(d, known, &contents, err, time.Now())
	})
}

func judgeCRDDeletion(d *exam.CRD, known *Known, contents *holds, listErr error, now time.Time) diag.Warnings {
	stuck := deletion{
		code:        diag.CRDStuck,
		kind:        "CRD",
		name:        d.Metadata.Name,
		source:      d.Path(),
		since:       d.Metadata.DeletionTimestamp.Time,
		contents:    contents,
		known:       known,
		finalizers:  without(d.Metadata.Finalizers, cleanupFinalizer),
		unexplained: "the doctor found no object that holds it up",
	}
	if listErr != nil {
		stuck.unexplained = "its objects could not be listed: " + exam.Evidence(listErr)
	}
	if terminating := d.Status.Conditions.Get("Terminating"); terminating.Status == "True" {
		stuck.conditions = partial.Conditions{terminating}
	}
	return stuck.findings(now)
}
