// Types for the check of web/. They are not served.

/** What may stand inside an element. Strings and numbers become text nodes. */
type Child = Node | string | number | false | null | undefined | Child[];

type Query = Record<string, string | number | boolean | undefined>;

/** What a page is given. Its signal ends when the user leaves it. */
interface Page {
  params: URLSearchParams;
  vhost: string;
  user: View.Whoami;
  signal: AbortSignal;
  drafts: Drafts;
}

/** What the user has left unsaved at one entry of the tab's history. */
interface Drafts {
  dialog?: HTMLDialogElement;
  policy?: import("./web/pages/policy.js").Draft;
  /** Why the session is about to end, if the page has done that itself. */
  farewell?: string;
}

/** A number that is kept as its text, because a double would round it. */
interface RawJSON { rawJSON: string }
interface JSON {
  rawJSON?(text: string): RawJSON;
  parse(text: string, reviver: (key: string, value: unknown, context?: { source: string }) => unknown): unknown;
}

/** The fields of package internal/view that the console reads. */
declare namespace View {
  type Value = string | number | boolean | null | RawJSON | Value[] | Table;
  interface Table { [name: string]: Value }
  type Kind = "queue" | "exchange";

  interface Paged<T> { items: T[]; page: number; page_count: number; page_size: number; filtered_count: number; total_count: number }
  interface Named { name: string }
  interface Count { count: number }
  interface Resent extends Count { left: number; full?: string[] }
  interface Tally extends Count { redrivable: number; through: string }
  interface Published { routed: boolean; kept?: number; dropped?: { queue: string; reason: string; dead_lettered?: boolean }[] }
  interface Rate { rate: number }

  interface Whoami { name: string; tags: string[]; by_token?: boolean }
  interface VHost extends Depth { name: string; description: string }
  interface Gauge { used: number; limit: number | null; near_limit: boolean }
  interface Usage {
    vhost: string; bytes: Gauge; queues: Gauge; connections: Gauge; publish_rate: Gauge;
    stored: { queues: number; journals_and_streams: number; schedules: number; blobs: number; definitions: number; message_ids: number; producers: number };
  }
  interface UserUsage { user: string; connections: Gauge; channels: Gauge }
  interface Upload { claim: string; size: number; keep_until: number; in_use: boolean }
  interface Permission { user: string; vhost: string; configure: string; write: string; read: string }
  interface TopicPermission { user: string; vhost: string; exchange: string; write: string; read: string }
  interface ImportReport {
    dry_run: boolean;
    created: Record<string, number> | null; updated: Record<string, number> | null; unchanged: Record<string, number> | null;
    skipped: string[] | null; warnings: string[] | null;
    changes: ImportChange[]; cautions: string[]; ends_login: boolean; losses: Losses;
  }
  interface ImportChange { kind: string; vhost?: string; name: string; created: boolean; details?: string[] }
  interface Grant { configure: boolean; write: boolean; read: boolean }
  interface Rights { permitted: boolean; any: Grant; queues: Grant[]; exchanges: Grant[] }
  interface Cluster { obstacle?: string; members: { address: string; voter: boolean; running: boolean; error?: string }[] }

  interface Depth { messages: number; messages_ready: number; messages_unacknowledged: number; messages_deferred: number }
  interface Stats { publish_details: Rate; deliver_get_details: Rate; ack_details: Rate }
  interface Latency { mean_ms: number; max_ms: number }
  interface Sample extends Depth { at: number; publish: number; deliver: number; ack: number; confirm_latency: Latency }
  interface Overview {
    product_version: string; cluster_name: string; message_stats: Stats; queue_totals: Depth; confirm_latency: Latency;
    object_totals: { connections: number; consumers: number; exchanges: number; queues: number };
    journal_entries: number; journal_bytes: number;
  }
  interface BlobUsage { blobs: number; bytes: number; packs: number; stored_bytes: number }
  interface Node {
    id: string; address: string; voter: boolean; leader: boolean; running: boolean; draining: boolean; error?: string; lag: number; missing_packs: number;
    build_level: number; cluster_level: number; warnings?: string[];
    uptime?: number; mem_used?: number; memory_limit?: number; mem_alarm?: boolean; disk_free?: number; disk_total?: number; disk_free_alarm?: boolean;
  }
  interface Problem { problem: string; vhost?: string; kind: Kind | "node" | "schedule" | "link" | "vhost" | "user"; name: string; limit?: string; count?: number; text: string }

  interface Governed { vhost: string; name: string; auto_delete: boolean; arguments: Table; policy?: string; operator_policy?: string; effective_policy_definition: Table }
  interface Queue extends Governed, Depth {
    type: string; exclusive: boolean; parking: boolean; message_bytes: number; oldest_message_at: number;
    consumers: number; consumer_details?: Consumer[]; message_stats: Stats; journal?: Journal; discards?: Record<string, number>;
    paused: boolean; stream?: { first_offset: number; next_offset: number }; groups?: Grouping;
  }
  interface Grouping { group_by: string; count: number; failing: number; indexing?: boolean }
  interface Groups extends Grouping { largest: Group[]; held_back: Group[] }
  interface Group { key: string; messages: number; ref: string; state: string; attempts: number; due_at?: number }
  interface Schedule {
    vhost: string; name: string; cron: string; timezone: string; exchange: string; routing_key: string;
    paused: boolean; reason?: string; next_at?: number; last_at?: number;
  }
  interface LinkEnd { uri: string; local: boolean; vhost: string; queue?: string; exchange?: string; key?: string }
  interface Link {
    id: string; kind: "shovel" | Kind; vhost: string; name: string; upstream?: string; title: string; from: LinkEnd; to: LinkEnd;
    state: "starting" | "running" | "blocked" | "failed" | "paused"; reason?: string; forwarded: number; refused: number; refusal?: string;
  }
  interface Parameter { vhost: string; component: string; name: string; value: object; user?: string; paused?: boolean }
  interface Journal { vhost: string; queue: string; enabled: boolean; entries: number; bytes: number; blob_bytes: number; spies: number; cursor_details?: Cursor[] }
  interface Cursor { name: string; lookup_id: number; lag: number; spies: number; missed: number; missed_bodies: number; missed_at?: number }
  interface Exchange extends Governed {
    type: string; internal: boolean; alternate_exchange: string | null; unroutable: number;
    message_stats: { publish_in_details: Rate; publish_out_details: Rate };
  }
  interface Binding { source: string; destination: string; destination_type: Kind; routing_key: string; arguments: Table; properties_key: string }
  interface Policy { name: string; pattern: string; "apply-to": string; priority: number; definition: Table }
  interface PolicyMatch { kind: Kind; name: string; applies: boolean; rival?: string; replaces?: boolean; overrides?: Table }
  interface PolicyPreview {
    queues: number; exchanges: number; matches: PolicyMatch[]; warnings: string[];
    replaces: Record<string, number>; loses_to: Record<string, number>; overridden: number; losses: Losses;
  }
  interface Loss { discarded: number; dead_lettered: number; expiring: number; journal_entries: number; deleted_queues: number; idle_queues: number }
  interface Losses extends Loss { affected: number; queues: (Loss & { vhost: string; name: string })[] }
  interface Use { kind: Kind | "schedule"; name: string; as: "alternate" | "dead-letter" | "destination"; policy?: string }

  interface Connection {
    name: string; vhost: string; user: string; state: string; ssl: boolean; auth_mechanism: string; peer_host: string; peer_port: number;
    client_properties: Table; user_provided_name?: string; connected_at: number; channels: number; token_expires_at?: number;
  }
  interface Consumer {
    consumer_tag: string; channel_details: { name: string; connection_name: string; user: string };
    ack_required: boolean; prefetch_count: number; active: boolean; messages_unacknowledged: number;
  }

  interface Properties {
    content_type?: string; content_encoding?: string; headers?: Table; priority?: number; correlation_id?: string; reply_to?: string;
    expiration?: string; message_id?: string; timestamp?: number; type?: string; user_id?: string; app_id?: string;
  }
  interface Message {
    exchange: string; routing_key: string; redelivered: boolean; properties: Properties;
    payload_bytes: number; payload: string; payload_encoding: "string" | "base64";
    claim?: string; attachments?: string[]; app_specific: number;
    ref?: string; state?: string; arrived_at?: number; due_at?: number; expires_at?: number; attempts?: number; redrive_to?: string;
    lookup_id?: number; consumed_at?: number; consumed_by?: string; stream_offset?: number; body_dropped?: boolean;
  }
  interface QueuePage { messages: Message[]; next: string | null }
  interface JournalPage { messages: Message[]; next: number | null; newest: number }
  interface Sighting { vhost: string; queue: string; message: Message; step?: number }
  interface Discard {
    vhost: string; at: number; reason: string; kind: Kind; name: string; exchange: string; routing_key: string;
    message_id?: string; correlation_id?: string; type?: string; payload_bytes: number; step?: number;
  }
  interface Unrouted { count: number; discarded: number; returned: number; kept: number; dead_letters: number; last_key: string; last_at: number }
  interface DiscardCounts { reasons: Record<string, number>; forgotten: number; hidden: number; crowded: boolean; unroutable: Unrouted }
  interface Unseen { vhosts: number; unreadable: number; forgotten: number; crowded: boolean; unjournalled: number }
  interface Found { queues: Sighting[]; journals: Sighting[]; discards: Discard[]; total: number; next: string | null; incomplete: boolean; unseen: Unseen }

  interface MapNode { kind: Kind | "link"; name: string; type?: string; reason?: string; missing?: boolean; internal?: boolean; hidden?: number; messages?: number; consumers?: number; holes?: string[] }
  interface MapEdge { kind: "binding" | "alternate" | "dead-letter" | "link"; from: number; to: number; routing_key: string; arguments?: Table; more?: number; share?: number }
  interface Map { nodes: MapNode[] | null; edges: MapEdge[] | null; hidden: number }
  interface Step {
    exchange: string; key: string; destination: string; to_exchange: boolean; hashed_by?: string;
    event: "match" | "no-match" | "dead-end" | "alternate" | "missing-alternate" | "loop";
  }
  interface Explanation {
    queues: string[]; steps: Step[]; outcome: "routed" | "unroutable" | "missing-alternate" | "loop" | "over-limit";
    internal?: boolean; forbidden?: boolean; full?: string[];
  }
}
