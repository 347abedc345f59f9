// Package view holds the JSON of the HTTP API. Package admin fills these types, and the command line
// reads them, so the package imports nothing of the broker.
//
// A field that RabbitMQ's management API has too keeps RabbitMQ's name and meaning. Times are Unix
// milliseconds, and 0 stands for none.
package view

const (
	// ProductName is the broker's name.
	ProductName = "Cloakroom"
	// RabbitMQVersion is the release whose API this one follows. Tools choose their requests by it.
	RabbitMQVersion = "4.2.0"
)

// An Error is the body of every refusal.
type Error struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
}

// A Page is what a list answers when the query has "page".
type Page[T any] struct {
	Items         []T `json:"items"`
	Page          int `json:"page"`
	PageCount     int `json:"page_count"`
	PageSize      int `json:"page_size"`
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
}

// WarningHeader is the response header that carries each warning about an accepted request.
const WarningHeader = "Cloakroom-Warning"
