package definitions

import "slices"

// Edit is what happened to an object between two documents.
type Edit string

// The edits.
const (
	Added   Edit = "added"
	Removed Edit = "removed"
	Changed Edit = "changed"
)

// Difference is one object that two documents do not share. It holds no secret.
type Difference struct {
	Key

	Edit Edit `json:"change"`
	// Settings are those that differ in a Changed object.
	Settings []SettingChange `json:"settings,omitempty"`
}

// SettingChange is one setting's two values, as text that is safe to print.
type SettingChange struct {
	Name string `json:"name"`
	// Before and After are empty if they may hold a secret.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

func (c SettingChange) String() string {
	if c.Before == "" {
		return c.Name + " changed"
	}
	return c.Name + ": " + c.Before + " -> " + c.After
}

// Diff lists what differs between two documents in the fields that the broker acts on, in the order of [Key.Compare].
func Diff(before, after *Document) []Difference {
	differences, earlier, later := []Difference{}, before.Topology().objects, after.Topology().objects
	for key, o := range later {
		if old, existed := earlier[key]; !existed {
			differences = append(differences, Difference{Key: key, Edit: Added})
		} else if settings := changesOf(old, o); len(settings) > 0 {
			differences = append(differences, Difference{Key: key, Edit: Changed, Settings: settings})
		}
	}
	for key := range earlier {
		if _, remains := later[key]; !remains {
			differences = append(differences, Difference{Key: key, Edit: Removed})
		}
	}
	slices.SortFunc(differences, func(a, b Difference) int { return a.Compare(b.Key) })
	return differences
}

func changesOf(before, after Object) []SettingChange {
	changes := changedSettings(before.settings(), after.settings())
	switch {
	case after.Kind == KindUser:
		// A user's one secret is no setting, and new tags are what a reader looks for.
		if !samePassword(after, before) {
			changes = append(changes, SettingChange{Name: "password"})
		}
	case after.Secret():
		for i, change := range changes {
			changes[i] = SettingChange{Name: change.Name}
		}
	}
	return changes
}
