// The settings and headers that the forms offer. Any other name can still be typed.

/** @import { Preset } from "./editor.js" */

/** @type {Preset[]} */
const queueKeys = [
  ["journal", "flag", "true or false"],
  ["journal-max-age", "number", "milliseconds"],
  ["journal-max-bytes", "number", "bytes"],
  ["journal-max-blob-bytes", "number", "bytes"],
  ["retry-delays", "text", "such as 30s,2m,5m"],
  ["delivery-limit", "number", "retries"],
  ["dead-letter-exchange", "text", "an exchange"],
  ["dead-letter-routing-key", "text", "a routing key"],
  ["message-ttl", "number", "milliseconds"],
  ["expires", "number", "milliseconds unused"],
  ["max-length", "number", "messages"],
  ["max-length-bytes", "number", "bytes"],
  ["overflow", "text", "drop-head or reject-publish"],
  ["max-priority", "number", "0 to 255"],
  ["dedup-window", "number", "milliseconds"],
  ["group-by", "text", "routing-key, correlation-id or header:NAME"],
  ["max-age", "text", "of a stream, such as 7D"],
  ["single-active-consumer", "flag", "true or false"],
  ["consumer-timeout", "number", "milliseconds"],
];

/** @type {Preset[]} */
export const policyKeys = [
  ["alternate-exchange", "text", "an exchange"], ...queueKeys,
  ["federation-upstream", "text", "an upstream"], ["federation-upstream-set", "text", "a set, or all"],
  ["federation-upstream-pattern", "text", "a pattern of upstreams"],
];

/** Those that an operator policy may have. */
export const operatorKeys = queueKeys.filter(([name]) => /^(max-(age|length)|journal-max-|message-ttl|expires|overflow|delivery-limit|consumer-timeout|dedup-window)/.test(name));

/** @type {Preset[]} */
export const queueArguments = [
  ...queueKeys.map(/** @returns {Preset} */ ([name, type, hint]) => [`x-${name}`, type, hint]),
  ["x-queue-type", "text", "classic, quorum or stream"],
];

/** @type {Preset[]} */
export const exchangeArguments = [
  ["x-delayed-type", "text", "direct, topic, fanout or headers"],
  ["hash-header", "text", "a header's name"],
  ["hash-property", "text", "message_id, correlation_id or timestamp"],
];

/** @type {Preset[]} */
export const bindingArguments = [["x-match", "text", "all or any"]];

/** @type {Preset[]} */
export const messageHeaders = [
  ["x-journal", "flag", "true or false"],
  ["x-app-specific", "number", "a tag for spies"],
  ["x-ignore-until", "number", "Unix milliseconds"],
  ["x-expires-at", "number", "Unix milliseconds"],
];
