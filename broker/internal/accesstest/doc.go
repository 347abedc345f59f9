// Package accesstest holds the test that tries every HTTP route and AMQP method as every kind of login.
//
// A new route needs a row in routes_test.go, and a new method one in methods_test.go. The rows say what is
// needed in their own terms, and take nothing from the broker but the list of what exists.
package accesstest
