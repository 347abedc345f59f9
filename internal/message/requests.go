package message

const (
	// ArgumentFailureReplies, set to true on a queue, asks for a message there whenever one that has the queue
	// as its reply-to has failed for good.
	ArgumentFailureReplies = "x-failure-replies"
	// HeaderRequestFailed marks such a message, and has the failure's text.
	HeaderRequestFailed = "x-request-failed"
	// HeaderReplyToken holds a request's id. It is passed on to all that follows, so it finds its way back.
	HeaderReplyToken = "x-reply-token"
)
