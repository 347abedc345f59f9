package settings

import "slices"

// QueueArguments returns, in order, the name of every queue argument that has a meaning here.
func QueueArguments() []string {
	names := []string{typeArgument}
	for key := range queueKeys {
		names = append(names, "x-"+key)
	}
	slices.Sort(names)
	return names
}
