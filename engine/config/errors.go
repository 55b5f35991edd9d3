package config

// FieldError is a setting that cannot be used. Front ends turn Path into a
// line of YAML or a Terraform attribute.
type FieldError struct {
	// Path is the setting's dotted YAML name, such as "storage.bucket".
	Path string `json:"path"`
	// Problem gives the cause and the remedy. It never quotes a secret.
	Problem string `json:"problem"`
}

func (e *FieldError) Error() string { return e.Path + ": " + e.Problem }
