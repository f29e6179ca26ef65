package heal

import (
	v3 "github.com/google/gnostic-models/openapiv3"
	"google.golang.org/protobuf/proto"

	"github.com/kubefluent/kubefluent/discovery/heal/internal/wire"
	"github.com/kubefluent/kubefluent/internal/gnostic"
)

func protobufType(d document) string {
	if d.isV2() {
		return "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	}
	return "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
}

// judgeProtobuf only says whether the protobuf is valid, because a repair starts from the JSON. For a v3 document, the
// JSON has been found valid already.
func judgeProtobuf(d document, data []byte) (entry, error) {
	if d.isV2() {
		return entry{valid: wire.IsValidV2(data)}, nil
	}
	var message v3.Document
	return entry{valid: proto.Unmarshal(data, &message) == nil && message.GetOpenapi() != ""}, nil
}

func (h *healer) toProtobuf(d document, source *entry) (_ entry, err error) {
	data := source.body
	if source.valid { // and yet the server made no usable protobuf of it
		if data, err = h.repairText(d, data); err != nil {
			return entry{}, err
		}
	}
	var message proto.Message
	if d.isV2() {
		message, err = gnostic.V2(data)
	} else {
		message, err = gnostic.V3(data)
	}
	if err == nil {
		data, err = proto.Marshal(message)
	}
	if err != nil {
		return entry{}, err
	}
	return ownEntry(data), nil
}
