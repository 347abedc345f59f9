// Package access decides who may log in, and what they may use.
//
// [Logins] checks passwords against a node's own copy of the state, for every front end. An [Identity] is
// a login, whose tags give it a [Rank] in the administration. [Patterns] matches names with the patterns
// of permissions and policies, within a bound on the work. [Topics] narrows a permission to some routing keys.
// A login by OAuth 2 has a [Token], whose scopes stand in for all that the state says of users.
//
// Nothing here knows of messages, and nothing needs the leader's lock.
package access
