// Package remedy holds the advice that several parts give about a data directory that cannot be used.
// None of it is to delete one: the directory may hold messages that are nowhere else.
package remedy

const (
	// Replace is for a member of a cluster.
	Replace = "move the data directory aside, and let the node join again with --peers or --join. It then gets only the messages " +
		"that the other members hold, so keep the old directory until you know that no message was in it alone"

	// Damage is for any node with a damaged file.
	Damage = "a lone node must restore a backup into a new directory, and then lacks the messages that came after the backup. " +
		"In a cluster, " + Replace

	// AcceptLoss follows Damage when the files are sound, and only the latest changes are gone.
	AcceptLoss = "To go on alone without the latest changes, run `cloakroom cluster recover` on the directory"

	// Salvage follows Replace when the directory is sound, and likely to hold such messages.
	Salvage = `To get them out, see "Save the messages of a node that was set aside" in docs/cluster.md`
)
