// Package console serves the web console: the page at /, its files, and the HTTP API under a cookie
// session at /console/api/.
//
// The console has no powers of its own. All that it shows or changes goes through package api as the
// user who logged in. The cookie opens only /console/api/, and basic auth never does. With single sign-on
// the broker trades the code, so no token ever reaches the page.
//
// The browser's side is in web/: ES modules and CSS that are served as they are written. They build
// the page from text nodes and attributes alone, and the content security policy makes the browser
// refuse any markup string.
package console
