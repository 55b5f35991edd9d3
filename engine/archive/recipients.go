package archive

import "terraform-provider-rabbitmqbackup/engine/archive/manifest"

// CheckRecipients fails unless the segments are encrypted as this archive would encrypt them. It makes no request.
func (a *Archive) CheckRecipients(segments []manifest.Segment) error {
	return a.keys.Recipients.Check(segments)
}
