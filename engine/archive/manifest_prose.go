package archive

import (
	"strings"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

// proseCodes has the reasons on which a resumed job acts, by how they began in
// manifests and checkpoints that were written without codes.
var proseCodes = map[string]reason.Code{
	"it was deleted during the backup":       reason.Deleted,
	"it was deleted and created again":       reason.Replaced,
	"some of its offsets were not delivered": reason.Undelivered,
}

// AddReasonCode migrates an entry that was stored with prose alone.
func (q *Queue) AddReasonCode() {
	if q.ReasonCode != "" || q.Reason == "" {
		return
	}
	for beginning, code := range proseCodes {
		if strings.HasPrefix(q.Reason, beginning) {
			q.ReasonCode = code
		}
	}
}
